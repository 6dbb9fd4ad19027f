"""Rebuilds a run's damaged files from its intact ones."""

import itertools
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import cast

import pyarrow as pa

from orchestrator.model.case import Case
from orchestrator.model.errors import Damaged
from orchestrator.model.row import Row
from orchestrator.store.damage import can_read
from orchestrator.store.dataset import cases_in_rows, trial_batches, write_dataset
from orchestrator.store.record import RunRecord
from orchestrator.store.stored_run import CASES, DATASET, JOURNAL, RECORD, StoredRun


def repair(run: StoredRun, cases_of_spec: Callable[[StoredRun], list[Case]]) -> list[str]:
    """Returns where the files that it replaced are. The caller holds the run's lock.

    Rows that are lost stay missing, and a finished run that lost some becomes an unfinished one.
    """
    repaired = run.restore_from_spares()
    record = run.read_record()
    if run.has_damaged_record:  # It has no spare, and came from the dataset.
        run.files.keep_aside(RECORD)
        repaired.append(RECORD)
    has_dataset = bool(record.finished_at) and can_read(lambda: run.dataset.check(record))
    has_journal = bool(record.finished_at) and _rows_in_journal(run) == record.tally.trials
    if has_dataset and not has_journal:
        run.journal.replace(_entries_of_dataset(run))
        repaired.append(JOURNAL)
    if not can_read(lambda: sum(1 for _ in run.read_cases())):
        _rebuild_cases(run, record, cases_of_spec(run), from_journal=not has_dataset)
        repaired.append(CASES)
    if has_journal and not has_dataset:
        write_dataset(run, record, record.tally.trials)
        repaired.append(DATASET)
    if repaired:
        record.repaired_at = datetime.now(UTC)
        run.write_record(record)
    return [run.files.describe(file) for file in dict.fromkeys(repaired)]


def _rows_in_journal(run: StoredRun) -> int:
    return sum(map(len, run.journal.read()))


def _entries_of_dataset(run: StoredRun) -> Iterator[list[Row]]:
    """The dataset has the journal's order, so the rows of a task are next to each other."""

    def rows() -> Iterator[Row]:
        for batch in trial_batches(run, most_rows=256):
            at = batch.schema.get_field_index("started_at")
            plain = batch.set_column(at, "started_at", batch["started_at"].cast(pa.int64()))
            for row in plain.to_pylist(maps_as_pydicts="strict"):
                if row["settled_s"] is None:  # Its key says that the round looked for a slow start.
                    del row["settled_s"]
                yield cast("Row", row)

    tasks = itertools.groupby(rows(), lambda row: (row["case_id"], row["hardware"], row["round"]))
    return (list(task) for _, task in tasks)


def _rebuild_cases(
    run: StoredRun, record: RunRecord, planned: list[Case], *, from_journal: bool
) -> None:
    cases, tally = cases_in_rows(run, from_journal=from_journal), record.tally
    count = tally.ok + tally.failed + tally.skipped + tally.unfinished
    if set(cases) <= set(planned) and len(planned) in (len(cases), count):
        cases = planned
    elif not record.finished_at and len(cases) < count:
        download = run.storage.command("download", run.run_id, "-o", "rows.parquet")
        raise Damaged(
            f"{run.files.describe(CASES)} is lost, and neither the spec nor the rows give all its "
            f"cases. `{download}` gives the rows so far. For the rest, submit a new run."
        )
    run.write_cases(cases)
