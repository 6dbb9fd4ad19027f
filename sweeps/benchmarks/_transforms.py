"""What each transform of `torch.fft` takes, and what it should return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from sweeps.benchmarks._dft import dft_in_place
from sweeps.harness.checks import default_tolerance

NORMS = ("backward", "forward", "ortho")


@dataclass(frozen=True)
class Transform:
    kernel: str  # c2c, r2c or c2r: complex or real, in and out
    inverse: bool
    rank: int | None  # how many axes it transforms, where that is fixed

    def axes(self, dim: int | Sequence[int] | None, ndim: int) -> list[int]:
        """`dim` with torch's default filled in, counted from 0."""
        if dim is None:
            dim = range(-(self.rank or ndim), 0)
        given = list(dim) if isinstance(dim, list | range) else [dim]
        axes = [axis % ndim for axis in given if type(axis) is int and -ndim <= axis < ndim]
        if not given or len(set(axes)) != len(given):
            raise ValueError(f"`dim` is {given}, but must name distinct axes of the {ndim}-D `x`")
        if self.rank not in (None, len(axes)):
            raise ValueError(f"`dim` is {given}, but a {self.rank}-D transform takes {self.rank}")
        return axes

    def expected(
        self, x: torch.Tensor, axes: list[int], sizes: list[int], norm: str
    ) -> torch.Tensor:
        """The result in double precision. `sizes` are those of the whole signal along `axes`."""
        values = torch.empty(x.shape, dtype=torch.complex128).copy_(x)
        if self.inverse:  # It is the forward transform between two conjugations.
            values.conj_physical_()
        *others, last = axes
        if self.kernel != "c2r":
            dft_in_place(values, last)
        if self.kernel == "r2c":
            values = values.narrow(last, 0, sizes[-1] // 2 + 1).contiguous()
        for axis in others:
            dft_in_place(values, axis)
        if self.kernel == "c2r":
            mirrored = values.narrow(last, 1, sizes[-1] - values.shape[last]).flip(last)
            values = torch.cat([values, mirrored.conj_physical_()], last).contiguous()
            dft_in_place(values, last)
            values = values.real
        elif self.inverse:
            values.conj_physical_()
        if norm == "ortho":
            return values.div_(math.sqrt(math.prod(sizes)))
        return values.div_(math.prod(sizes)) if (norm == "backward") == self.inverse else values


TRANSFORMS = {
    f"{family}{suffix}": Transform(kernel, family.startswith("i"), rank)
    for family, kernel in {
        "fft": "c2c",
        "ifft": "c2c",
        "rfft": "r2c",
        "irfft": "c2r",
        "hfft": "c2r",
        "ihfft": "r2c",
    }.items()
    for suffix, rank in {"": 1, "2": 2, "n": None}.items()
}


def negate_frequencies(spectrum: torch.Tensor, axes: list[int]) -> torch.Tensor:
    """Along each axis, moves index k to index -k."""
    return spectrum.flip(axes).roll([1] * len(axes), axes) if axes else spectrum


def make_hermitian(half_spectrum: torch.Tensor, axes: list[int], last_size: int) -> None:
    """Turns any values, in place, into half of the spectrum of a real signal.

    Only the planes at frequency 0 and at Nyquist's hold both k and -k, so only they must change.
    """
    *others, last = axes
    for index in [0] if last_size % 2 else [0, last_size // 2]:
        plane = half_spectrum.narrow(last, index, 1)
        wide = plane.to(torch.complex128)  # complex32 has few operators.
        plane.copy_((wide + negate_frequencies(wide, others).conj()) * math.sqrt(0.5))


def counters(elements: int, points: int, *, real: bool) -> dict[str, float]:
    """By convention a complex transform of N points is 5 N log2(N) FLOP, and a real one half."""
    return {"elements": elements, "flop": (2.5 if real else 5) * elements * math.log2(points)}


def tolerance(signal: torch.Tensor, sizes: list[int]) -> float | None:
    """On Intel CPUs, MKL's error grows with any size that has a prime factor above 13."""
    awkward = max((n for n in sizes if pow(2 * 3 * 5 * 7 * 11 * 13, 64, n)), default=0)
    usual = default_tolerance(signal.dtype, signal.numel())
    return min(usual * (2 + awkward / 1000), 1e-3) if awkward and usual < 1e-3 else None
