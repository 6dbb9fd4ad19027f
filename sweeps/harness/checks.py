"""Whether a call did what its case says. Nothing here is timed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from sweeps.harness.failures import Wrong
from sweeps.harness.tensors import has_storage, is_dense, named_tensors

# The relative error allowed, in units of the dtype's epsilon for each doubling of the size.
_SLACK = 16
_SLACK_IN_HALF_PRECISION = 0.5  # Kernels accumulate these in float32, and round once.


def check_devices(tensors: Iterable[tuple[str, torch.Tensor]], device: str, role: str) -> None:
    for name, tensor in tensors:
        is_scalar_argument = role == "input" and tensor.device.type == "cpu" and tensor.ndim == 0
        if tensor.device.type != device and not is_scalar_argument:
            raise Wrong(
                f"{role} {name}".strip() + f" is on {tensor.device}, but the case is for {device}"
            )


def fingerprints(tensors: Mapping[str, torch.Tensor]) -> dict[str, tuple[int, int]]:
    """Values that change when a tensor does, found without copying it."""
    return {
        # The version misses writes that bypass torch, and the sum misses those that cancel out.
        name: (0 if tensor.is_inference() else tensor._version, _sum_of_bits(tensor))
        for name, tensor in tensors.items()
    }


def _sum_of_bits(tensor: torch.Tensor) -> int:
    if not has_storage(tensor):
        return 0
    storage = tensor.untyped_storage()
    words = torch.empty(0, dtype=torch.int64, device=tensor.device)
    return int(words.set_(storage, 0, (storage.nbytes() // 8,)).sum())  # type: ignore[call-overload]


def as_tensors(result: Any) -> list[torch.Tensor]:
    if isinstance(result, int | float | complex):
        return [torch.tensor(result, dtype=torch.float64 if isinstance(result, float) else None)]
    return [tensor.detach() for _, tensor in named_tensors(result)]


def compare(
    actual: list[torch.Tensor], expected: list[torch.Tensor], size: int, tolerance: float | None
) -> float:
    """Returns the largest relative error, or raises Wrong. `size` is the largest input's."""
    if not expected or len(actual) != len(expected):
        raise Wrong(f"the call returned {len(actual)} tensor(s), and the reference {len(expected)}")
    largest = 0.0
    for ours, theirs in zip(actual, expected, strict=True):
        if ours.shape != theirs.shape:
            raise Wrong(
                f"the result has shape {list(ours.shape)}, and the reference {list(theirs.shape)}"
            )
        error = relative_error(ours, theirs)
        allowed = (
            default_tolerance(ours.dtype, max(size, ours.numel()))
            if tolerance is None
            else tolerance
        )
        if error > allowed:
            raise Wrong(
                f"the result differs from the reference by {error:.3g}; {allowed:.3g} is allowed",
                error=error if math.isfinite(error) else None,
            )
        largest = max(largest, error)
    return largest


def default_tolerance(dtype: torch.dtype, size: int) -> float:
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    kind = torch.finfo(dtype)
    slack = _SLACK if kind.eps < 1e-6 else _SLACK_IN_HALF_PRECISION
    return slack * kind.eps * (4 + math.log2(max(size, 1)))


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The worst element's, relative to its own size plus the typical one.

    The typical size keeps an element that happens to be near zero from deciding the matter.
    """
    actual, expected = (_on_cpu(tensor) for tensor in (actual, expected))
    wide = torch.complex128 if actual.is_complex() or expected.is_complex() else torch.float64
    if not any(t.is_floating_point() or t.is_complex() for t in (actual, expected)):
        if torch.equal(actual.long(), expected.long()):
            return 0.0
        # Large integers that differ can be equal as floats.
        return max(relative_error(actual.to(wide), expected), torch.finfo(wide).eps)
    actual, expected = actual.to(wide), expected.to(wide)
    finite = expected.isfinite()
    if not finite.all():
        if not torch.isclose(actual[~finite], expected[~finite], equal_nan=True).all():
            return math.inf
        actual, expected = actual[finite], expected[finite]
    if not expected.numel():
        return 0.0
    scale = expected.abs()
    scale += float(scale.square().mean().sqrt()) or 1.0
    error = float(((actual - expected).abs() / scale).max())
    return math.inf if math.isnan(error) else error


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    return (tensor if is_dense(tensor) else tensor.to_dense()).cpu()
