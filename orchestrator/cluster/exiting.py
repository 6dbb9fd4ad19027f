"""Ends a command whose threads may be inside Ray or Arrow, which crash as Python shuts down."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

_HAS_BUSY_THREADS = threading.Event()


def skip_python_shutdown() -> None:
    """Makes the command's exit immediate. Nothing may be left for `atexit` to save."""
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
        raise
