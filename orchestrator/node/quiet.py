"""A socket's shared cache and memory: many small trials at once, or one large one alone.

Pinning does not isolate a case that outgrows its own core's cache. Like leases, this is host-wide.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator

from orchestrator.node.locks import HostLocks, unlock
from orchestrator.node.topology import Core


class Sockets:
    def __init__(self) -> None:
        self.locks = HostLocks()
        self._active: set[Presence] = set()
        self._counting = threading.Lock()

    @contextlib.contextmanager
    def presence(self, cores: Iterable[Core], *, alone: bool = False) -> Iterator["Presence"]:
        """Anything that keeps leased cores busy does so inside this."""
        presence = Presence(self, sorted({core.socket for core in cores}))
        try:
            presence.enter(alone=alone)
            yield presence
        finally:
            presence.leave()

    def count_in(self, presence: "Presence") -> None:
        with self._counting:
            self._active.add(presence)
            for each in self._active:
                each.neighbours = max(each.neighbours, len(self._active) - 1)

    def count_out(self, presence: "Presence") -> None:
        with self._counting:
            self._active.discard(presence)


class Presence:
    def __init__(self, sockets: Sockets, ids: list[int]) -> None:
        self.alone = False
        self.neighbours = 0  # the most at once, since `count_afresh`
        self._sockets = sockets
        self._ids = ids
        self._held: list[int] = []

    def enter(self, *, alone: bool) -> None:
        self.leave()
        locks = self._sockets.locks
        for socket in self._ids:
            # Whoever waits holds the door, so small trials cannot keep a large one out for ever.
            door = locks.wait_for(f"door-{socket}", exclusive=True)
            try:
                self._held.append(locks.wait_for(f"socket-{socket}", exclusive=alone))
            finally:
                unlock([door])
        self.alone = alone
        self._sockets.count_in(self)

    def count_afresh(self) -> None:
        self.neighbours = 0
        self._sockets.count_in(self)

    def leave(self) -> None:
        self._sockets.count_out(self)
        unlock(self._held)
        self._held = []
