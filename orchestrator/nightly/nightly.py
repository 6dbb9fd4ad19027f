"""A nightly file, with the store and the cluster that its nights use."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.nightly.file import NightlyFile
from orchestrator.nightly.nights import Night, Nights
from orchestrator.nightly.schedule import Schedule
from orchestrator.store.runs import Store


@dataclass(frozen=True)
class Nightly:
    path: Path
    file: NightlyFile
    store: Store
    address: str | None
    say: Callable[[str], None]

    @property
    def nights(self) -> Nights:
        return Nights(self.store.storage, self.file.name)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.file.schedule, self.file.timezone)

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @property
    def store_location(self) -> str:
        """The same from any working directory."""
        location = self.store.storage.location
        return location if "://" in location else str(Path(location).resolve())

    def has_sweeps_of(self, night: Night) -> bool:
        return [each.spec for each in self.file.sweeps] == [each.spec for each in night.sweeps]

    def command(self, *words: str) -> str:
        """For a reader of the digest to paste."""
        return shlex.join(["sweep", *words, "--store", self.store_location])
