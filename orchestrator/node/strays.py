"""Ends what trials leave behind when a template and its guardian are both killed.

Such processes no longer descend from ours, so they are found by a number that they inherit.
"""

import contextlib
import hashlib
import os
import secrets
import signal
from collections.abc import Container
from pathlib import Path

from sweeps.harness.processes import family_of, mark_of, process_table

_MARKS_IN_A_WORKSPACE = 2**21


def marks_of(workspace: Path) -> range:
    """Returns the marks that its templates may have. They are all of one length, and under 2^63."""
    digest = hashlib.sha256(os.fsencode(workspace.resolve())).digest()
    first = 2**62 + int.from_bytes(digest[:5]) * _MARKS_IN_A_WORKSPACE
    return range(first, first + _MARKS_IN_A_WORKSPACE)


def new_mark(workspace: Path) -> int:
    return secrets.choice(marks_of(workspace))


def kill_marked(marks: Container[int]) -> None:
    """Kills the processes that have one of the marks, and their descendants."""
    killed: set[int] = set()
    while strays := _find_marked(marks) - killed:  # One may have forked in the meantime.
        for pid in strays:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed |= strays


def _find_marked(marks: Container[int]) -> set[int]:
    table = list(process_table())
    found: set[int] = set()
    own = mark_of(os.getpid())  # If a stray started us, its mark is spared, or we would end too.
    for process in table:
        if process.pid not in found and (mark := mark_of(process.pid)) != own and mark in marks:
            found.update(each.pid for each in family_of(process.pid, table))
    return found
