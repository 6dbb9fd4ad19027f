"""Every transform of `torch.fft`, and `torch.stft`, on any layout."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from sweeps import Skip, Workload, make_tensor
from sweeps.benchmarks._params import check_choice, check_counts, check_flags, skip_if_refused
from sweeps.benchmarks._transforms import NORMS, TRANSFORMS, counters, make_hermitian, tolerance
from sweeps.layout import Layout


def fft(
    op: str,
    dtype: str,
    x: Layout,
    device: str,
    dim: int | list[int] | None = None,
    norm: str | None = None,
    odd: bool = False,
    n_fft: int | None = None,
    hop_length: int | None = None,
) -> Workload:
    norm = "backward" if norm is None else norm
    check_choice("op", op, [*TRANSFORMS, "stft"])
    check_choice("norm", norm, NORMS)
    check_flags(odd=odd)
    if odd and (op == "stft" or TRANSFORMS[op].kernel != "c2r"):
        raise ValueError(f"`odd` is for irfft and hfft and their 2-D and n-D forms, not {op}")
    signal = make_tensor(x, dtype, device)
    if not (signal.is_floating_point() or signal.is_complex()):
        raise ValueError(f"`dtype` must be floating or complex; torch would cast {dtype}")
    if not signal.numel():
        raise ValueError(f"`x` has no elements: its shape is {list(signal.shape)}")
    if op == "stft":
        if dim is not None:
            raise ValueError("stft takes no `dim`; it always runs along the last axis")
        return _short_time(signal, norm, n_fft, hop_length)
    if (n_fft, hop_length) != (None, None):
        raise ValueError(f"`n_fft` and `hop_length` are for stft, not {op}")
    return _whole(op, signal, dim, norm, odd)


def _whole(
    op: str, signal: torch.Tensor, dim: int | list[int] | None, norm: str, odd: bool
) -> Workload:
    transform = TRANSFORMS[op]
    if transform.kernel == "r2c" and signal.is_complex():
        raise ValueError(f"{op} takes a real `dtype`, not {signal.dtype}")
    if transform.kernel == "c2r" and not signal.is_complex():
        raise ValueError(f"{op} takes a complex `dtype`; torch would cast {signal.dtype}")
    axes = transform.axes(dim, signal.ndim)
    sizes = [signal.shape[axis] for axis in axes]
    batch = signal.numel() // math.prod(sizes)
    options: dict[str, Any] = {"dim": axes[0] if transform.rank == 1 else axes, "norm": norm}
    if transform.kernel == "c2r":
        sizes[-1] = 2 * (sizes[-1] - 1) + odd
        if not sizes[-1]:
            raise ValueError(f"{op} needs axis {axes[-1]} of `x` to be longer than 1, or `odd`")
        options |= {"n": sizes[0]} if transform.rank == 1 else {"s": sizes}
        # Of any other input the result is undefined, and differs between libraries.
        make_hermitian(signal, axes, sizes[-1])
    points = math.prod(sizes)
    real = transform.kernel == "c2r" or not signal.is_complex()
    return Workload(
        _call(getattr(torch.fft, op), signal, options),
        inputs={"x": signal},
        reference=lambda: transform.expected(signal, axes, sizes, norm),
        tolerance=tolerance(signal, sizes),
        counters=counters(batch * points, points, real=real),
    )


def _short_time(
    signal: torch.Tensor, norm: str, n_fft: int | None, hop_length: int | None
) -> Workload:
    if n_fft is None:
        raise ValueError("stft needs `n_fft`, the length of a frame")
    check_counts(n_fft=n_fft)
    hop = max(1, n_fft // 4) if hop_length is None else hop_length
    check_counts(hop_length=hop)
    check_choice("norm", norm, ("backward", "ortho"))
    margin = n_fft // 2
    if signal.ndim not in (1, 2) or signal.shape[-1] <= margin:
        raise ValueError(
            f"stft needs `x` to be [time] or [batch, time], with time over n_fft / 2 = {margin}; "
            f"it is {list(signal.shape)}"
        )
    window = torch.hann_window(n_fft, dtype=torch.float64).to(signal.device, signal.real.dtype)
    length = signal.shape[-1]
    frames = 1 + (length + 2 * margin - n_fft) // hop

    def expected() -> torch.Tensor:
        times = (torch.arange(frames) * hop + torch.arange(n_fft)[:, None] - margin).abs_()
        reflected = torch.minimum(times, 2 * (length - 1) - times)
        windowed = signal.cpu().to(torch.complex128)[..., reflected] * window.cpu()[:, None]
        transform = TRANSFORMS["fft" if signal.is_complex() else "rfft"]
        return transform.expected(windowed, [signal.ndim - 1], [n_fft], norm)

    options = {"n_fft": n_fft, "hop_length": hop, "window": window, "normalized": norm == "ortho"}
    elements = signal.numel() // length * frames * n_fft
    return Workload(
        _call(torch.stft, signal, {**options, "return_complex": True}),
        inputs={"x": signal, "window": window},
        reference=expected,
        tolerance=tolerance(signal, [n_fft]),
        counters=counters(elements, n_fft, real=not signal.is_complex()),
    )


def _call(
    function: Callable[..., torch.Tensor], signal: torch.Tensor, options: dict[str, Any]
) -> Callable[[], torch.Tensor]:
    if signal.dtype == torch.bfloat16:
        raise Skip("torch has no FFT from bfloat16 to a complex type of the same precision")
    bound = functools.partial(function, signal, **options)

    # A call during set-up would find refusals too, but would hide planning from `first_call_s`.
    def call() -> torch.Tensor:
        try:
            return bound()
        except RuntimeError as error:
            skip_if_refused(error, signal.device.type)
            raise

    return call
