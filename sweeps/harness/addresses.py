"""Gives the arms of a round the same memory addresses, and each round different ones.

Addresses decide which cache lines and branches collide, and so move a time by several percent.
Shared, that noise cancels in the ratio. Changed in every round, it cannot become a bias. So the
kernel's randomisation is turned off, and a seed that the arms share takes its place.
"""

import ctypes
import mmap
import os
import random
import re
import resource
import sys
from pathlib import Path
from typing import NoReturn

_ADDR_NO_RANDOMIZE = 0x0040000
_QUERY = 0xFFFFFFFF
_MAP_NORESERVE = 0x4000
_HUGE_PAGE = 2**21  # Kernels align large libraries to this.
# Each region starts at a random place in a span of this size.
_LIBRARY_SPAN, _HEAP_SPAN, _STACK_SPAN = 2**30, 2**21, 2**16
# The kernel maps libraries below the stack's limit, but ignores a limit that is under this.
_LEAST_STACK_LIMIT = 2**27
_USUAL_THREAD_STACK = 2**23
_STATE = "SWEEP_RESTART"  # the usual stack limit, the number of restarts, and padding
_BEYOND_ANY_GAP = 2**26
_LARGEST_HEAP = 2**32
_FAILED = 2**63  # mmap's -1 is above this.
_CHUNK_SIZES = (2**16, 2**13, *range(1032, 8, -16))

_libc = ctypes.CDLL(None)
_HAS_GLIBC = sys.platform == "linux" and hasattr(_libc, "gnu_get_libc_version")
if _HAS_GLIBC:
    _libc.sbrk.restype = _libc.malloc.restype = _libc.mmap.restype = ctypes.c_size_t
    _libc.sbrk.argtypes = [ctypes.c_ssize_t]
    _libc.malloc.argtypes = [ctypes.c_size_t]
    _libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
_padding: list[object] = []


def restart_at(seed: int) -> None:
    """Starts this program again, at the seed's addresses. Call it before importing torch.

    Where that is forbidden, as by a container, the kernel's random addresses stay.
    """
    if not (_HAS_GLIBC and Path("/proc/self/exe").exists()):
        return
    usual, most = resource.getrlimit(resource.RLIMIT_STACK)
    state = os.environ.pop(_STATE, None)
    if state is None:
        has_room = most == resource.RLIM_INFINITY or most >= _LEAST_STACK_LIMIT + _LIBRARY_SPAN
        if has_room and _libc.personality(_libc.personality(_QUERY) | _ADDR_NO_RANDOMIZE) >= 0:
            _restart(_LEAST_STACK_LIMIT, f"{usual} 1 ")
        return
    chance = random.Random(seed)
    usual, restarts = map(int, state.split())
    # A preloaded library or a longer path has moved these, so each arm corrects for its own.
    wanted = chance.randrange(0, _LIBRARY_SPAN, _HUGE_PAGE)
    library_shift = (_first_library() - wanted) % _LIBRARY_SPAN
    stack = ctypes.c_size_t.in_dll(_libc, "__libc_stack_end").value
    stack_shift = (stack - chance.randrange(0, _STACK_SPAN, 16)) % _STACK_SPAN
    if restarts == 1:
        _restart(_LEAST_STACK_LIMIT + library_shift, f"{usual} 2 " + " " * stack_shift)
    _restore_usual_settings(usual, most)
    _place_next_mappings(chance.randrange(0, _LIBRARY_SPAN, mmap.PAGESIZE))
    _libc.sbrk((chance.randrange(0, _HEAP_SPAN, mmap.PAGESIZE) - _libc.sbrk(0)) % _HEAP_SPAN)


def level_heap(seed: int) -> None:
    """Makes later allocations independent of earlier ones, which differ even with a path's length.

    It fills the heap's free chunks, and moves its top to an address that the seed picks.
    """
    chance = random.Random(seed)
    # Python's own allocator cannot be levelled, so its state is at least made to vary.
    _padding.extend(bytes(size) for size in range(8, 480, 16) for _ in range(chance.randrange(40)))
    if not _HAS_GLIBC or not _libc.sbrk(0) - _LARGEST_HEAP < _libc.malloc(2**15) < _libc.sbrk(0):
        return  # Another allocator is in use.
    _libc.malloc_trim(0)
    top = _libc.sbrk(0) - 2 * mmap.PAGESIZE
    start = top - _LARGEST_HEAP
    for size in _CHUNK_SIZES:
        while start <= (address := _libc.malloc(size)) < top - size:
            pass
    whole, rest = divmod((chance.randrange(0, _HEAP_SPAN, 16) - address) % _HEAP_SPAN, 2**16)
    for size in [2**16] * whole + [rest + 2**12]:  # Larger ones would be mapped elsewhere.
        _libc.malloc(size - 8)  # malloc adds its header.


def _restart(stack_limit: int, state: str) -> NoReturn:
    """Takes the command from the kernel, since a wrapper may have chosen the loader."""
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    resource.setrlimit(resource.RLIMIT_STACK, (stack_limit, most))
    command = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
    os.execve(Path("/proc/self/exe").readlink(), command, {**os.environ, _STATE: state})


def _restore_usual_settings(stack_limit: int, most: int) -> None:
    """Keeps the restarts from affecting a benchmark's threads and programs."""
    _libc.personality(_libc.personality(_QUERY) & ~_ADDR_NO_RANDOMIZE)
    resource.setrlimit(resource.RLIMIT_STACK, (stack_limit, most))
    attributes = ctypes.create_string_buffer(128)  # glibc took its default from the raised limit.
    size = _USUAL_THREAD_STACK if stack_limit == resource.RLIM_INFINITY else stack_limit
    _libc.pthread_attr_init(attributes)
    _libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(size))
    _libc.pthread_setattr_default_np(attributes)


def _first_library() -> int:
    """Returns the address of libpython or, if it is linked statically, of libc."""
    found = dict(re.findall(r"^(?=.* 0+ .*/(libpython|libc[.-]))(\w+)", _maps(), re.MULTILINE))
    return int(found.get("libpython") or next(iter(found.values()), "0"), 16)


def _place_next_mappings(offset: int) -> None:
    """Reserves the gaps between earlier mappings, and all addresses down to the offset."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    lowest = _libc.mmap(0, _BEYOND_ANY_GAP, 0, flags, -1, 0)
    floor = _libc.mmap(0, _BEYOND_ANY_GAP + (lowest - offset) % _BEYOND_ANY_GAP, 0, flags, -1, 0)
    for size in (2**20, 2**16, mmap.PAGESIZE):
        while floor < _libc.mmap(0, size, 0, flags, -1, 0) < _FAILED:
            pass


def _maps() -> str:
    return Path("/proc/self/maps").read_text(errors="replace")
