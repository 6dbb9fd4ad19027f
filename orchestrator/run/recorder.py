"""Writing a run's rows, and keeping count of them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from orchestrator.case import Case
from orchestrator.node.messages import Row
from orchestrator.run.observer import Observer
from orchestrator.status import FAILURES, worst
from orchestrator.store.dataset import merged
from orchestrator.store.export import export
from orchestrator.store.journal import Journal, read_journal
from orchestrator.store.record import RunRecord, Tally
from orchestrator.store.runs import StoredRun

_SAVE_RECORD_EVERY_S = 2


class Recorder:
    def __init__(
        self, run: StoredRun, record: RunRecord, case_count: int, observer: Observer
    ) -> None:
        self.record = record
        self._run = run
        self._journal = Journal(run.journal_path)
        self._observer = observer
        self._case_count = case_count
        self._pending: list[list[Row]] = []
        self._saved_at = time.monotonic()
        self._stopped: dict[str, str] = {}  # the status of each case that was skipped or failed
        self._failed = 0
        self._trials = 0

    def reopen(self, *, drop_failures: bool) -> None:
        """Readies the journal for new rows. Until `merge`, readers take the rows from there."""
        self.record.finished_at = None
        self._run.write_record(self.record)
        self._run.dataset_path.unlink(missing_ok=True)
        next_round: dict[str, int] = {}

        def wanted(rows: list[Row]) -> bool:
            case_id, round_ = rows[0]["case_id"], rows[0]["round"]
            # After a damaged line the case's later rounds would be run, and stored, a second time.
            if round_ != next_round.get(case_id, 0):
                return False
            next_round[case_id] = round_ + 1
            return not (drop_failures and _status(rows) in FAILURES)

        self._journal.keep_only(wanted)

    def replay(self) -> Iterator[list[Row]]:
        for rows in read_journal(self._run.journal_path):
            self._count(rows)
            yield rows

    def label(self, case: Case, rows: Iterable[Row], **where: object) -> list[Row]:
        """Adds the columns that the agent does not know."""
        record = self.record
        common = {
            "run_id": record.run_id,
            "sweep": record.name,
            "benchmark": record.benchmark,
            "revision": record.revision,
            "case_id": case.case_id,
            "params": case.params_json,
            "tags": case.tags,
            "device": case.device,
            "threads": case.threads,
        }
        return [{**common, **where, **row} for row in rows]

    def add(self, case: Case, rows: list[Row], unfinished: int) -> None:
        self._pending.append(rows)
        self._count(rows)
        self.update_tally(unfinished)
        self._observer.recorded(case, rows, self.record.tally)

    def update_tally(self, unfinished: int) -> None:
        self.record.tally = Tally(
            ok=self._case_count - unfinished - len(self._stopped),
            skipped=len(self._stopped) - self._failed,
            failed=self._failed,
            unfinished=unfinished,
            trials=self._trials,
        )

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        self._journal.append(pending)
        if time.monotonic() - self._saved_at > _SAVE_RECORD_EVERY_S:
            self.save()

    def save(self) -> None:
        self._run.write_record(self.record)
        self._saved_at = time.monotonic()

    def merge(self) -> None:
        export(merged([self._run]), self._run.dataset_path)
        self.record.finished_at = datetime.now(UTC)
        self.save()

    def _count(self, rows: Sequence[Row]) -> None:
        self._trials += len(rows)
        if (status := _status(rows)) != "ok":
            self._stopped[rows[0]["case_id"]] = status
            self._failed += status in FAILURES


def _status(rows: Sequence[Row]) -> str:
    return worst([row["status"] for row in rows])
