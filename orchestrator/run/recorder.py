"""Writes a run's rows and its record."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from orchestrator.model.case import Case
from orchestrator.model.errors import SweepError
from orchestrator.model.events import Tally
from orchestrator.model.row import FAILURES, Row
from orchestrator.run.backlog import Backlog
from orchestrator.run.provenance import KnownImports
from orchestrator.store.dataset import write_dataset
from orchestrator.store.journal import encode_entry
from orchestrator.store.record import RunRecord
from orchestrator.store.stored_run import StoredRun

_SAVE_RECORD_EVERY_S = 5
_WRITE_ROWS_EVERY_S = 0.25  # Each write waits for the disk.


class Recorder:
    def __init__(self, run: StoredRun, record: RunRecord, backlog: Backlog) -> None:
        self.run = run
        self.record = record
        self._backlog = backlog
        self._pending: list[bytes] = []
        self._saved_at = self._written_at = self._asked_at = time.monotonic()
        self._write_every_s = max(_WRITE_ROWS_EVERY_S, run.storage.request_every_s)
        self._trials = 0
        self._replayed = 0  # entries of the journal
        self.imports = KnownImports(run)

    def replay(self, *, drop_failures: bool) -> None:
        """Brings the backlog up to where an earlier driver stopped."""

        def counted() -> Iterator[list[Row]]:
            for rows in self._surviving(drop_failures=drop_failures):
                self._replayed += 1
                self._trials += len(rows)
                yield rows

        self._backlog.replay(counted())

    def reopen(self, *, drop_failures: bool) -> None:
        """Readies the journal for new rows. Until `merge`, readers take the rows from there."""
        self.record.finished_at = self.record.sha256 = self.record.stop_reason = None
        self.record.block_checksums = None
        self.save()  # First, or a kill would leave a finished run whose journal has lost rows.
        # On S3 a frozen driver's last write may have landed since `replay`. Its tasks will run
        # again, so keeping their rows would double them.
        kept = itertools.islice(self._surviving(drop_failures=drop_failures), self._replayed)
        self.run.journal.replace(kept)
        self.run.remove_dataset()

    def label(self, case: Case, rows: Iterable[Row], place: Row | None = None) -> list[Row]:
        """Adds the columns that the agent does not know."""
        record = self.record
        common: Row = {
            "run_id": record.run_id,
            "sweep": record.name,
            "labels": record.labels,
            "benchmark": record.benchmark,
            "revision": record.revision,
            "case_id": case.case_id,
            "params": case.params_json,
            "tags": case.tags,
            "device": case.device,
            "threads": case.threads,
        }
        return [{**common, **(place or {}), **row} for row in rows]

    def add(self, rows: list[Row]) -> None:
        self._pending.append(encode_entry(rows))  # now, while they are in the processor's cache
        self._trials += len(rows)

    def tally(self) -> Tally:
        return Tally(
            **self._backlog.outcomes, unfinished=self._backlog.unfinished, trials=self._trials
        )

    def flush(self) -> None:
        now = time.monotonic()
        if now - self._saved_at > _SAVE_RECORD_EVERY_S:
            self.save()
        elif self._pending and now - self._written_at >= self._write_every_s:
            self._write_pending()

    def save_at_next_flush(self) -> None:
        self._saved_at = -math.inf

    def save(self) -> None:
        self._write_pending()
        self.record.tally = self.tally()
        self.run.write_record(self.record)
        self._saved_at = time.monotonic()

    def is_cancelled(self) -> bool:
        if time.monotonic() - self._asked_at < self.run.storage.request_every_s:
            return False
        self._asked_at = time.monotonic()
        return self.run.is_cancelled()

    def merge(self) -> None:
        self._write_pending()
        write_dataset(self.run, self.record, self._trials)
        self.record.finished_at = datetime.now(UTC)
        self.save()

    def _surviving(self, *, drop_failures: bool) -> Iterator[list[Row]]:
        """Yields the journal's entries that a resumed run keeps."""
        next_round: dict[tuple[str, str | None], int] = {}
        intact = 0
        for rows in self.run.journal.read():
            intact += len(rows)
            key = (rows[0]["case_id"], rows[0].get("hardware"))
            # After a damaged line the case's later rounds would be run, and stored, a second time.
            if rows[0]["round"] != next_round.get(key, 0):
                continue
            # The other arms may have gone on after a failure, and their later rounds go with it.
            if not (drop_failures and any(row["status"] in FAILURES for row in rows)):
                next_round[key] = rows[0]["round"] + 1
                yield rows
        if self.record.finished_at and intact < self.record.tally.trials and self.run.has_dataset():
            raise SweepError(
                f"{self.run.journal.location} has lost rows, so resuming would lose them from "
                f"{self.run.dataset_location} too. To measure those trials again, move the "
                "Parquet file away and resume."
            )

    def _write_pending(self) -> None:
        self.imports.save()  # first, so that no row rests on code that is not recorded
        pending, self._pending = self._pending, []
        self.run.journal.append(pending)
        self._written_at = time.monotonic()
