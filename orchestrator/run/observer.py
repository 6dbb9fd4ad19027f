"""What a run tells whoever is watching it."""

from collections.abc import Sequence
from typing import Protocol

from orchestrator.model.case import Case
from orchestrator.model.row import Row
from orchestrator.store.record import Tally


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def started(self, run_id: str, tally: Tally) -> None: ...

    def recorded(self, case: Case, rows: Sequence[Row]) -> None: ...

    def tick(self, tally: Tally, left: int) -> None:
        """Called at least once a second with the fewest trials that can be left."""
