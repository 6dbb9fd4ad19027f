import pytest
import torch

from sweeps.benchmarks.stack import stack
from sweeps.harness.failures import Wrong


@pytest.mark.filterwarnings("error")  # torch warns when it resizes `out`.
@pytest.mark.parametrize("dim", range(-3, 3))
def test_every_call_fills_the_same_output_exactly(dim, check):
    workload = stack([4, 5], dim, "cpu", N=3)
    assert workload.call().data_ptr() == workload.call().data_ptr()
    assert check(workload) == 0
    assert workload.counters == {"bytes": 2 * 60 * 4}


def test_tensors_stacked_in_another_order_are_wrong(check):
    with pytest.raises(Wrong):
        check(stack([4, 5], 1, "cpu", N=3), lambda result: torch.flip(result, [1]))


@pytest.mark.parametrize("count", [None, -1, 2])
def test_each_tensor_may_have_its_own_layout(count, check):
    workload = stack([[4, 5], {"shape": [4, 5], "order": [1, 0]}], 2, "cpu", N=count)
    assert [tensor.stride() for tensor in workload.inputs] == [(5, 1), (1, 4)]
    assert check(workload) == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sizes": [[2, 3], [2, 4]]}, r"\[2, 3\] at 0 and \[2, 4\] at 1"),
        ({"sizes": [[2], [2]], "N": 3}, "lists 2 tensors"),
        ({"sizes": [2]}, "`N` must be a positive integer"),
        ({"sizes": [2], "N": 2, "dim": 2}, "from -2 to 1"),
    ],
)
def test_a_mistake_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        stack(**{"dim": 0, "device": "cpu"} | params)
