import pytest
import torch

from sweeps.harness import checks
from sweeps.harness.tensors import named_tensors


@pytest.fixture(autouse=True)
def _one_thread_and_a_seed():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def check():
    """Compares a workload with its reference as a trial does, after an optional `fault`."""

    def compare(workload, fault=lambda result: result):
        if workload.before_each:
            workload.before_each()
        expected = [tensor.clone() for tensor in checks.as_tensors(workload.reference())]
        inputs = [tensor for _, tensor in named_tensors(workload.inputs)]
        actual = checks.as_tensors(fault(workload.call()))
        return checks.compare(actual, expected, inputs, workload.tolerance)

    return compare
