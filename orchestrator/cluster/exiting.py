"""Keeps Python's shutdown from changing a command's exit code."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

_HAS_BUSY_THREADS = threading.Event()


def skip_python_shutdown() -> None:
    """Makes the exit immediate, since threads inside Ray or Arrow crash as Python shuts down.

    Nothing may be left for `atexit` to save.
    """
    _HAS_BUSY_THREADS.set()


@contextlib.contextmanager
def exit_code_kept() -> Iterator[None]:
    """After `skip_python_shutdown`, turns SystemExit into `os._exit` with the same code."""
    try:
        yield
    except SystemExit as ending:
        if _HAS_BUSY_THREADS.is_set() and isinstance(ending.code, int):
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError):
                    stream.flush()
            os._exit(ending.code)
        # If an interrupt has come out of `exec`, even a handled one, `python -m` ends by SIGINT.
        exec("")  # This makes it forget.
        raise
