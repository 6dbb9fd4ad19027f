"""The n-dimensional transforms of `torch.fft`, on any layout."""

from __future__ import annotations

import torch

from sweeps import Workload, make_tensor
from sweeps.layout import Layout


def fft(op: str, dtype: str, x: Layout, device: str, dim: list[int] | None = None) -> Workload:
    transform = getattr(torch.fft, op)
    signal = make_tensor(x, dtype, device)
    if op != "irfftn":
        return Workload(lambda: transform(signal, dim=dim), inputs={"x": signal})

    # A complex-to-real transform of anything but a Hermitian spectrum is undefined.
    axes = list(range(signal.ndim)) if dim is None else dim
    shape = list(signal.shape)
    shape[axes[-1]] = 2 * (shape[axes[-1]] - 1)
    real = torch.randn(shape, dtype=signal.real.dtype, device=device)
    signal.copy_(torch.fft.rfftn(real, dim=axes))
    size = [shape[axis] for axis in axes]
    return Workload(lambda: transform(signal, s=size, dim=axes), inputs={"x": signal})
