"""How much the kernel kept a trial from running while it was being timed."""

import contextlib
import os
import resource

from sweeps.harness.protocol import Reply


class Disturbance:
    """A context manager that adds up over every stretch of timing."""

    def __init__(self) -> None:
        self._schedstat: int | None = None
        with contextlib.suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._switches = 0
        self._waited_ns = 0

    def __enter__(self) -> None:
        self._count(-1)

    def __exit__(self, *_: object) -> None:
        self._count(+1)

    def fields(self) -> Reply:
        return {
            "involuntary_switches": self._switches,
            "preempted_s": None if self._schedstat is None else self._waited_ns / 1e9,
        }

    def _count(self, sign: int) -> None:
        self._switches += sign * resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
        if self._schedstat is not None:
            self._waited_ns += sign * int(os.pread(self._schedstat, 128, 0).split()[1])
