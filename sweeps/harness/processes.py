"""Keeping hold of descendants, so that none outlives its trial, and telling how one ended."""

import contextlib
import ctypes
import os
import re
import resource
import signal
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_SA_NOCLDSTOP = 1
_RLIMIT_LOCKS = 10  # Linux keeps this limit but does not enforce it, so it can hold a mark.


class _SignalAction(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant that loses its own, even after setsid."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def set_mark(mark: int) -> None:
    """Gives this process a number that its descendants inherit, whatever their environment."""
    if sys.platform == "linux":
        # A hard limit or a sandbox may forbid it.
        with contextlib.suppress(ValueError, OverflowError, OSError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))


def mark_of(pid: int) -> int:
    """Returns -1 for a process that has none or has ended."""
    # `prlimit` would refuse a process that has changed its user or group.
    with contextlib.suppress(OSError):
        if match := re.search(rb"Max file locks +(\d+)", Path(f"/proc/{pid}/limits").read_bytes()):
            return int(match[1])
    return -1


def ignore_stopped_children() -> None:
    """Keeps SIGCHLD for exits. Arms are stopped and continued a thousand times a second."""
    if sys.platform == "linux" and sys.maxsize > 2**32:
        action = _SignalAction()
        libc = ctypes.CDLL(None)
        libc.sigaction(int(signal.SIGCHLD), None, ctypes.byref(action))
        action.flags |= _SA_NOCLDSTOP
        libc.sigaction(int(signal.SIGCHLD), ctypes.byref(action), None)


def die_with(parent: int) -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def volunteer_for_oom_killer() -> None:
    """When memory runs out the kernel should take the trial, not the agent or a bystander."""
    with contextlib.suppress(OSError):
        descriptor = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(descriptor, b"1000")
        os.close(descriptor)


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill_children(spare: Collection[int] = ()) -> None:
    """Kills and reaps children, and then the orphans that this hands over, until none is left."""
    # /proc/self/task/*/children would be quicker, but some kernels are built without it.
    while strays := [
        p.pid for p in process_table() if p.parent == os.getpid() and p.pid not in spare
    ]:
        for pid in strays:
            os.kill(pid, signal.SIGKILL)
        for pid in strays:
            os.waitpid(pid, 0)


class Process(NamedTuple):
    pid: int
    parent: int
    resident_pages: int


def process_table() -> Iterator[Process]:
    """Empty where there is no /proc."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            fields = stat.read_bytes().rpartition(b")")[2].split()
            yield Process(int(stat.parent.name), int(fields[1]), int(fields[21]))


def is_stopped(pid: int | None) -> bool:
    """Says whether a signal has suspended it, as Ctrl-Z does."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False


def family_of(pid: int | None, table: Sequence[Process]) -> list[Process]:
    """Returns a process and its descendants. It goes by parent, since a session can be left."""
    family = [process for process in table if process.pid == pid]
    for parent in family:
        family += [process for process in table if process.parent == parent.pid]
    return family


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return f"killed by {name} ({signal.strsignal(-code)})"


def count_oom_kills() -> int:
    """A SIGKILL does not say who sent it, but the kernel counts its own."""
    with contextlib.suppress(OSError):
        if match := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(match[1])
    return 0
