"""The journal: a line for each finished task, holding a checksum and the task's rows as JSON.

The arms of a task share a line, so a pair is recorded whole or not at all.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from orchestrator.model.row import Row
from orchestrator.store.backends.base import Storage
from orchestrator.store.fast_json import from_json, to_json


def encode_entry(rows: list[Row]) -> bytes:
    payload = to_json(rows)
    return b"%08x %s\n" % (zlib.crc32(payload), payload)


def _decode(line: bytes) -> list[Row] | None:
    """None for a damaged line. A checksum is not enough: that of nothing is all zeros."""
    payload = line[9:-1]
    if line[:9] != b"%08x " % zlib.crc32(payload):
        return None
    try:
        rows = from_json(payload)
    except (ValueError, RecursionError):
        return None
    is_entry = isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    return cast("list[Row]", rows) if is_entry else None


class Journal:
    """Only the holder of the run's lock may write to it, and starts with `replace`."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage = storage
        self._name = name
        self.location = storage.describe(name)

    def read(self, on_damage: Callable[[str], None] = lambda _: None) -> Iterator[list[Row]]:
        """Each intact entry. A last line without its end is a write under way, or one cut short.

        A missing journal has none.
        """
        try:
            file = self._storage.fetch_log(self._name)
        except FileNotFoundError:
            on_damage(f"{self.location} is missing, so its trials count as missing")
            return
        with file:
            for number, line in enumerate(file, start=1):
                if not line.endswith(b"\n"):
                    break
                if rows := _decode(line):
                    yield rows
                else:
                    on_damage(
                        f"{self.location}:{number} is damaged, so its trial counts as missing"
                    )

    def append(self, encoded: Sequence[bytes]) -> None:
        """Returns once the entries would survive a crash."""
        if encoded:
            self._storage.append_to_log(self._name, *encoded)

    def replace(self, entries: Iterable[list[Row]]) -> None:
        """A resumed run needs this, since a torn line must not precede a new entry."""
        with self._storage.write_log(self._name) as file:
            file.writelines(map(encode_entry, entries))
