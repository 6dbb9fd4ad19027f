"""Keeping our own processes off the cores that trials have, while the node has others."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable

from orchestrator.node.topology import Topology


class Housekeeping:
    def __init__(self, topology: Topology, pids: Callable[[], Iterable[int]]) -> None:
        self._all = frozenset(core.cpu for core in topology.cores) if topology.can_pin else None
        self._original = os.sched_getaffinity(0) if topology.can_pin else set()
        self._pids = pids
        self._cpus = self._all
        self._moving = threading.Lock()

    def avoid(self, leased: set[int]) -> None:
        """Moves only when it must, so that it settles on cores which are seldom leased."""
        if self._all is None:
            return
        with self._moving:
            if self._cpus and self._cpus.isdisjoint(leased):
                return
            cpus = self._all - leased or self._all
            if cpus != self._cpus:
                self._cpus = cpus
                self._move(cpus)

    def restore(self) -> None:
        with self._moving:
            if self._all is not None:
                self._all = None
                self._move(self._original)

    def _move(self, cpus: Iterable[int]) -> None:
        for pid in self._pids():
            with contextlib.suppress(OSError):  # It may have just ended.
                for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(int(thread), cpus)
