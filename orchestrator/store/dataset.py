"""Runs as streams of Arrow batches, so that memory does not grow with their size."""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.model.case import Case
from orchestrator.model.errors import SweepError
from orchestrator.store.params import ParamColumns
from orchestrator.store.record import RunRecord
from orchestrator.store.schema import FORMAT_VERSION, REQUIRED_COLUMNS, TRIALS
from orchestrator.store.stored_run import StoredRun

_BATCH_ROWS = 16_384
# As Python objects rows are several times larger, and a few convert faster than many.
_CONVERTED_ROWS = 256
_KNOWN_AFTER_THE_MERGE = {"tally", "finished_at", "stop_reason", "sha256"}
_CASES_REMEMBERED = 100_000
_logger = logging.getLogger(__name__)


def trial_batches(
    run: StoredRun, columns: Sequence[str] = TRIALS.names
) -> Iterator[pa.RecordBatch]:
    """From the merged dataset of a finished run, and from the journal of any other."""
    record = run.read_record()
    if record.finished_at:
        try:
            is_whole = len(columns) == len(TRIALS)
            with run.fetch_dataset(record.sha256) if is_whole else run.open_dataset() as file:
                yield from _parquet_batches(file, columns)
        except (OSError, ValueError) as error:
            raise SweepError(
                f"Cannot read {run.dataset_location}: {error}\n"
                f"`sweep resume {run.run_id}` builds it again from the journal."
            ) from None
        return
    pieces = _journal_pieces(run, pa.struct([TRIALS.field(name) for name in columns]))
    while some := list(itertools.islice(pieces, _BATCH_ROWS // _CONVERTED_ROWS)):
        yield pa.concat_batches(some)


def _parquet_batches(file: BinaryIO, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    # With `pre_buffer` it would keep all that it has read.
    dataset = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
    absent = set(columns) - set(dataset.schema_arrow.names)
    if lost := absent & REQUIRED_COLUMNS:
        raise ValueError(f"it has no column {min(lost)}")
    for batch in dataset.iter_batches(_BATCH_ROWS, columns=[c for c in columns if c not in absent]):
        for name in absent:  # It was added after this run was stored.
            batch = batch.append_column(name, pa.nulls(len(batch), TRIALS.field(name).type))
        yield batch.select(columns)


def _journal_pieces(run: StoredRun, row_type: pa.StructType) -> Iterator[pa.RecordBatch]:
    rows = itertools.chain.from_iterable(run.journal.read(_logger.warning))
    while some := list(itertools.islice(rows, _CONVERTED_ROWS)):
        yield pa.RecordBatch.from_struct_array(pa.array(some, row_type))


def is_readable(run: StoredRun) -> bool:
    try:
        for _ in trial_batches(run):
            pass
    except SweepError:
        return False
    return True


def read_columns(run: StoredRun, columns: Sequence[str]) -> pa.Table:
    schema = pa.schema(TRIALS.field(name) for name in columns)
    return pa.Table.from_batches(trial_batches(run, columns), schema)


def param_columns(runs: Iterable[StoredRun]) -> ParamColumns:
    return ParamColumns(case.params for case in _distinct_cases(runs))


def _distinct_cases(runs: Iterable[StoredRun]) -> Iterator[Case]:
    """Nightly runs repeat their cases. Only so many are remembered, to bound the memory."""
    seen: set[str] = set()
    for run in runs:
        for case in run.read_cases():
            if case.case_id not in seen:
                yield case
                if len(seen) < _CASES_REMEMBERED:
                    seen.add(case.case_id)


def merged(
    records: Iterable[RunRecord],
    params: ParamColumns,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
) -> pa.RecordBatchReader:
    """The runs' rows with their param columns, and their records as the schema's metadata."""
    runs = [record.model_dump(mode="json", exclude=_KNOWN_AFTER_THE_MERGE) for record in records]
    metadata = {"sweep": json.dumps({"format_version": FORMAT_VERSION, "runs": runs})}
    return pa.RecordBatchReader.from_batches(
        params.extend(schema).with_metadata(metadata),
        map(params.add_to, batches),
    )
