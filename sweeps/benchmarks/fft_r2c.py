"""`fftn` of real input, through either of two kernels."""

import math
from collections.abc import Callable

import torch

from sweeps import Workload, make_tensor
from sweeps.benchmarks._params import check_choice
from sweeps.benchmarks._transforms import TRANSFORMS, counters, tolerance
from sweeps.layout import Layout


def fft_r2c(
    x: Layout, kernel: str, device: str, dtype: str = "float32", dim: int | list[int] | None = None
) -> Workload:
    check_choice("kernel", kernel, _KERNELS)
    check_choice("dtype", dtype, ("float32", "float64"))
    signal = make_tensor(x, dtype, device)
    axes = TRANSFORMS["fftn"].axes(dim, signal.ndim)
    sizes = [signal.shape[axis] for axis in axes]
    return Workload(
        _KERNELS[kernel](signal, axes),
        inputs={"x": signal},
        reference=lambda: TRANSFORMS["fftn"].expected(signal, axes, sizes, "backward"),
        tolerance=tolerance(signal, sizes),
        counters=counters(signal.numel(), math.prod(sizes), real=True),
    )


def _through_c2c(signal: torch.Tensor, axes: list[int]) -> Callable[[], torch.Tensor]:
    """The conversion is timed, since this way cannot do without it."""
    complex_dtype = signal.dtype.to_complex()
    return lambda: torch.fft.fftn(signal.to(complex_dtype), dim=axes)


def _through_r2c(signal: torch.Tensor, axes: list[int]) -> Callable[[], torch.Tensor]:
    """Half of the spectrum from the kernel, and the rest from X[-k] = conj(X[k])."""
    # Named outright, since which kernel `torch.fft.fftn` picks for real input is torch's choice.
    kernel = torch._fft_r2c
    return lambda: kernel(signal, axes, 0, False)  # unscaled, and both sides


_KERNELS = {"c2c": _through_c2c, "r2c": _through_r2c}
