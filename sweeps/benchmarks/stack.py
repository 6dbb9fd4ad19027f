"""`torch.stack` into a tensor that is already allocated."""

from typing import Any

import torch

from sweeps import Workload, make_tensor
from sweeps.benchmarks._params import check_counts
from sweeps.layout import Layout


def stack(
    sizes: Layout | list[Layout],
    dim: int,
    device: str,
    N: int | None = None,
    dtype: str = "float32",
) -> Workload:
    tensors = [make_tensor(layout, dtype, device) for layout in _layouts(sizes, N)]
    shape = list(tensors[0].shape)
    for index, tensor in enumerate(tensors):
        if list(tensor.shape) != shape:
            raise ValueError(
                f"torch.stack needs one shape, but `sizes` has {shape} at 0 and "
                f"{list(tensor.shape)} at {index}; for torch.cat, use the benchmark `op`"
            )
    ndim = len(shape) + 1
    if type(dim) is not int or not -ndim <= dim < ndim:
        raise ValueError(f"`dim` is {dim!r}, but must be from {-ndim} to {ndim - 1}")
    shape.insert(dim % ndim, len(tensors))
    out = tensors[0].new_zeros(shape)

    def expected() -> torch.Tensor:
        result = torch.empty(shape, dtype=out.dtype)
        for index, tensor in enumerate(tensors):
            result.select(dim, index).copy_(tensor)
        return result

    return Workload(
        lambda: torch.stack(tensors, dim, out=out),
        inputs=tensors,
        reference=expected,
        tolerance=0,
        counters={"bytes": 2 * out.nbytes},  # read once and written once
    )


def _layouts(sizes: Any, count: int | None) -> list[Layout]:
    if isinstance(sizes, list) and sizes and all(isinstance(each, list | dict) for each in sizes):
        if count not in (None, -1, len(sizes)):  # PyTorch's own benchmark marks such a list by -1.
            raise ValueError(f"`N` is {count}, but `sizes` lists {len(sizes)} tensors")
        return sizes
    check_counts(N=count)
    return [sizes] * (count or 0)
