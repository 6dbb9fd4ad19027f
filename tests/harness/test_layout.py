import pytest
import torch

from sweeps import make_tensor


def test_a_layout_is_a_slice_of_a_larger_permuted_tensor():
    tensor = make_tensor({"shape": [4, 5, 6], "steps": [1, 2, 3], "order": [2, 0, 1]}, "complex64")
    expected = torch.empty(18, 4, 10).permute(1, 2, 0)[:, ::2, ::3]
    assert (tensor.shape, tensor.stride()) == (expected.shape, expected.stride())
    assert tensor.dtype == torch.complex64


@pytest.mark.parametrize("dtype", ["float16", "int8", "bool"])
def test_a_bare_shape_is_contiguous_and_random(dtype):
    tensor = make_tensor([16, 16], dtype)
    assert tensor.is_contiguous()
    assert len(tensor.unique()) > 1


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [({"shape": [2, 2], "order": [0, 0]}, "float32"), ({"size": [2]}, "float32"), ([2], "randn")],
)
def test_a_bad_layout_or_dtype_is_refused(layout, dtype):
    with pytest.raises(ValueError, match=r"layout|dtype"):
        make_tensor(layout, dtype)
