"""A discrete Fourier transform in double precision that owes nothing to `torch.fft`.

It is Cooley and Tukey's, with a matrix product for each radix and Bluestein's for large primes.
"""

import functools
import math

import torch

_LARGEST_RADIX = 32
_LARGEST_MATRIX = 256  # Beyond this, Bluestein's three transforms cost less than one product.
_ELEMENTS_IN_BLOCK = 2**15  # A block and its temporaries stay in the cache.


def dft_in_place(values: torch.Tensor, axis: int) -> None:
    """The forward, unscaled transform along one axis of a contiguous complex128 tensor."""
    size = values.shape[axis]
    lines = values.view(math.prod(values.shape[:axis]), size, -1)
    lines_in_block = max(1, _ELEMENTS_IN_BLOCK // size)
    for slab in lines.split(max(1, lines_in_block // lines.shape[2])):  # type: ignore[no-untyped-call]
        for block in slab.transpose(0, 1).split(lines_in_block, dim=2):
            block.copy_(_dft_of_columns(block.reshape(size, -1)).view(block.shape))


def _dft_of_columns(columns: torch.Tensor) -> torch.Tensor:
    size = len(columns)
    radix = _radix(size)
    if radix == size:
        return _roots(size, size, size) @ columns if size <= _LARGEST_MATRIX else _chirp_z(columns)
    rest = size // radix
    stage = _dft_in_blocks if size > _ELEMENTS_IN_BLOCK else _dft_of_columns
    partial = stage(columns.reshape(radix, -1)).view(radix, rest, -1)
    # Swapping the two axes at each stage leaves the frequencies in their natural order.
    turned = partial.new_empty(rest, radix, partial.shape[2])
    torch.mul(partial.transpose(0, 1), _roots(rest, radix, size)[..., None], out=turned)
    return stage(turned.view(rest, -1)).view(size, -1)


def _dft_in_blocks(columns: torch.Tensor) -> torch.Tensor:
    result = columns.clone(memory_format=torch.contiguous_format)
    dft_in_place(result, 0)
    return result


@functools.cache
def _radix(size: int) -> int:
    """The largest small factor, or else the smallest. A long signal is split near its root."""
    root = math.isqrt(size)
    largest = root if size > _ELEMENTS_IN_BLOCK else _LARGEST_RADIX
    candidates = (*range(largest, 1, -1), *range(largest, root + 1))
    return next((factor for factor in candidates if size % factor == 0), size)


def _chirp_z(columns: torch.Tensor) -> torch.Tensor:
    """The transform as a circular convolution of a length that factors well."""
    chirp, response = _chirp(len(columns))
    padded = columns.new_zeros(len(response), columns.shape[1])
    torch.mul(columns, chirp, out=padded[: len(columns)])
    product = _dft_of_columns(padded).mul_(response).conj_physical_()
    return _dft_of_columns(product)[: len(columns)].conj() * chirp


@functools.lru_cache(maxsize=4)
def _chirp(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    chirp = _turn(torch.arange(size)[:, None] ** 2, 2 * size)
    unit = 2 ** ((2 * size).bit_length() - 4)
    length = -(-2 * size // unit) * unit
    kernel = chirp.new_zeros(length, 1)
    kernel[:size] = chirp.conj()
    kernel[1 - size :] = chirp[1:].flip(0).conj()
    return chirp, _dft_of_columns(kernel) / length


@functools.lru_cache(maxsize=32)
def _roots(rows: int, columns: int, size: int) -> torch.Tensor:
    return _turn(torch.outer(torch.arange(rows), torch.arange(columns)), size)


def _turn(steps: torch.Tensor, size: int) -> torch.Tensor:
    """exp(-2 pi i steps / size). Whole turns are dropped as integers, which loses no digits."""
    angle = (steps % size).double().mul_(-2 * math.pi / size)
    return torch.complex(angle.cos(), angle.sin())
