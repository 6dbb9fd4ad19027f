"""What was computed from runs, kept until they change or the room is needed."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")


class _Kept(NamedTuple, Generic[Value]):
    version: Hashable
    value: Value
    weight: int


class Cache(Generic[Value]):
    """The least recently used go first. The newest stays, however heavy."""

    def __init__(self, room: int, weigh: Callable[[Value], int]) -> None:
        self._room = room
        self._weigh = weigh
        self._kept: dict[Hashable, _Kept[Value]] = {}
        self._lock = threading.Lock()
        self._turns = weakref.WeakValueDictionary[Hashable, threading.Semaphore]()

    def get(self, key: Hashable, version: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        with turn:  # Those who ask at once wait for one answer.
            kept = self._kept.get(key)
            if kept is None or kept.version != version:
                value = compute()
                kept = _Kept(version, value, self._weigh(value))
            self._keep(key, kept)
            return kept.value

    def _keep(self, key: Hashable, kept: _Kept[Value]) -> None:
        with self._lock:
            self._kept.pop(key, None)
            weight = kept.weight + sum(each.weight for each in self._kept.values())
            while weight > self._room and self._kept:
                weight -= self._kept.pop(next(iter(self._kept))).weight
            self._kept[key] = kept
