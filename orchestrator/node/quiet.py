"""A socket's shared cache and memory: many small trials at once, or one large one alone.

Pinning does not isolate a case that outgrows its own core's cache. Like leases, this is host-wide.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence

from orchestrator.node.locks import HostLocks, unlock
from orchestrator.node.topology import Core

_BUSY = "busy"  # A lock for each presence, by which other runs count it.


class Sockets:
    def __init__(self) -> None:
        self.locks = HostLocks()
        self._active: set[Presence] = set()
        self._counting = threading.Lock()

    @contextlib.contextmanager
    def presence(self, cores: Sequence[Core], *, alone: bool = False) -> Iterator["Presence"]:
        """Anything that keeps leased cores busy does so inside this."""
        presence = Presence(self, cores)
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

    def count_across_runs(self, presence: "Presence") -> None:
        """Other runs do not say when they start a trial, so this is only a sample."""
        with self._counting:
            ours = {each.name for each in self._active}
            others = self.locks.count_held(_BUSY, besides=ours)
            presence.neighbours = max(presence.neighbours, len(ours) - 1 + others)

    def count_out(self, presence: "Presence") -> None:
        with self._counting:
            self._active.discard(presence)


class Presence:
    def __init__(self, sockets: Sockets, cores: Sequence[Core]) -> None:
        self.name = f"{_BUSY}/core-{cores[0].id}"
        self.alone = False
        self.neighbours = 0  # the most at once, since `count_afresh`
        self._sockets = sockets
        self._ids = sorted({core.socket for core in cores})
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
        self._held.insert(0, locks.wait_for(self.name, exclusive=True))  # the first to be let go
        self.alone = alone
        self._sockets.count_in(self)

    def count_afresh(self) -> None:
        self.neighbours = 0
        self._sockets.count_in(self)
        self._sockets.count_across_runs(self)

    def leave(self) -> None:
        self._sockets.count_out(self)
        unlock(self._held)
        self._held = []
