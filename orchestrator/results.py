"""Stored runs as users ask for them: by trial, or summarised by case."""

from collections.abc import Iterable

import pyarrow as pa

from orchestrator.analysis.summary import CASES, TRIAL_COLUMNS, summarise
from orchestrator.store.dataset import merged, read_columns
from orchestrator.store.runs import Store, StoredRun


def read_summary(run: StoredRun) -> pa.Table:
    """In the order of the run's plan."""
    cases = summarise(read_columns(run, TRIAL_COLUMNS))
    planned = {case.case_id: index for index, case in enumerate(run.read_cases())}
    positions = [planned[case_id] for case_id in cases["case_id"].to_pylist()]
    return cases.take(pa.array(sorted(range(len(cases)), key=positions.__getitem__), pa.int64()))


def find_runs(store: Store, references: Iterable[str]) -> list[StoredRun]:
    """Each once, however often it is named."""
    return list({run.run_id: run for run in map(store.find, references)}.values())


def read_runs(runs: list[StoredRun], *, by_case: bool) -> pa.RecordBatchReader:
    if by_case:
        return merged(runs, CASES, lambda run: read_summary(run).to_batches())
    return merged(runs)
