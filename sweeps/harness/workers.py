"""Tells whether a benchmark has workers: child processes, or Python threads that run beside it."""

import contextlib
import os
import threading
from pathlib import Path

from sweeps.harness.processes import process_table

# These wait for requests that a timed call does not make.
_IDLE_HELPERS = (b"compile_worker", b"resource_tracker")


def has_child_processes() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):  # macOS has no waitid before Python 3.13.
        return False
    commands = (_read(f"/proc/{p.pid}/cmdline") for p in process_table() if p.parent == os.getpid())
    return any(each and not any(name in each for name in _IDLE_HELPERS) for each in commands)


def thread_activity() -> list[bytes]:
    """Returns a value that changes whenever another Python thread runs."""
    others = (each for each in threading.enumerate() if each is not threading.current_thread())
    return [_read(f"/proc/self/task/{each.native_id}/schedstat") for each in others]


def has_one_thread() -> bool:
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208
    return False


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(path).read_bytes()
    return b""
