"""Gives a trial its own copy of the code that it runs.

A library's pages stay at the same physical addresses while they are in the page cache, so two
identical installs differ in speed, and by the same amount in every round. Copies land anywhere.
"""

import contextlib
import ctypes
import mmap
import re
from pathlib import Path

_CODE = re.compile(rb"^(\w+)-(\w+) r-xp \S+ \S+ \d+ +/", re.MULTILINE)
_ENTRY_BYTES = 8  # of /proc/self/pagemap. An entry's top bit says that the page is present.
_PRESENT = re.compile(rb"[\x80-\xff]+")
_READ_EXECUTE = mmap.PROT_READ | mmap.PROT_EXEC
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]


def copy_used_code() -> int:
    """Copies the pages that have been used so far, where that is allowed. Returns their bytes."""
    page, copied = mmap.PAGESIZE, 0
    with contextlib.suppress(OSError), Path("/proc/self/pagemap").open("rb", 0) as pagemap:
        for mapping in _CODE.finditer(Path("/proc/self/maps").read_bytes()):
            start, end = (int(address, 16) for address in mapping.groups())
            pagemap.seek(start // page * _ENTRY_BYTES)
            entries = pagemap.read((end - start) // page * _ENTRY_BYTES)
            runs = list(_PRESENT.finditer(entries[_ENTRY_BYTES - 1 :: _ENTRY_BYTES]))
            if runs and _mprotect(start, end - start, _READ_EXECUTE | mmap.PROT_WRITE) == 0:
                code = memoryview((ctypes.c_char * (end - start)).from_address(start)).cast("B")
                for run in runs:
                    first_bytes = code[run.start() * page : run.end() * page : page]
                    first_bytes[:] = first_bytes.tobytes()  # The write makes the kernel copy.
                    copied += len(first_bytes) * page
                _mprotect(start, end - start, _READ_EXECUTE)
    return copied
