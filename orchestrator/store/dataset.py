"""Reads runs as streams of Arrow batches, so that memory does not grow with their size."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.model.case import Case, find_case, params_of, with_parsed_params
from orchestrator.model.errors import Damaged, SweepError
from orchestrator.model.formatting import plural
from orchestrator.store.checksums import block_checksums, checksum
from orchestrator.store.export import write_parquet
from orchestrator.store.filters import Wanted, rows_with
from orchestrator.store.params import ParamColumns
from orchestrator.store.record import RunRecord
from orchestrator.store.schema import FORMAT_VERSION, REQUIRED_COLUMNS, TRIALS
from orchestrator.store.stored_run import CASES, JOURNAL, StoredRun

_BATCH_ROWS = 16_384
# Each conversion is slow to set up. As Python objects, this many typical rows fit in the CPU's
# cache. This many of the largest rows take about 80 MB.
_CONVERTED_ROWS = 256
_JOINED_ROWS = 1024
_KNOWN_AFTER_THE_MERGE = {"tally", "finished_at", "stop_reason", "sha256"}
_KNOWN_AFTER_THE_MERGE |= {"block_checksums", "repaired_at"}
_CASES_REMEMBERED = 100_000
_CASES_IN_A_PART = 8192
_MOST_PARTS = 32
_ROWS_IN_A_PIECE = 4096  # Each batch is cut into a piece for each part, and small ones pack slowly.
_PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


def trial_batches(
    run: StoredRun, columns: Sequence[str] = TRIALS.names, most_rows: int = _BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """Reads a finished run's dataset, or any other run's journal."""
    record = run.read_record_quickly()
    if not record.finished_at:
        yield from _journal_batches(run, record, columns, most_rows)
        return
    with run.dataset.reading(record, is_whole=len(columns) == len(TRIALS)) as file:
        try:
            yield from _parquet_batches(file, columns, most_rows)
        except pa.ArrowException as error:
            if isinstance(error, MemoryError):
                raise
            raise ValueError(error) from None


def _parquet_batches(
    file: BinaryIO, columns: Sequence[str], most_rows: int
) -> Iterator[pa.RecordBatch]:
    # With `pre_buffer` it would keep all that it has read, and could abort as Python exits.
    dataset = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
    absent = set(columns) - set(dataset.schema_arrow.names)
    if lost := absent & REQUIRED_COLUMNS:
        raise ValueError(f"it has no column {min(lost)}")
    present = [name for name in columns if name not in absent]
    # Small batches are asked for to save memory, and each thread would keep what it has freed.
    for batch in dataset.iter_batches(
        most_rows, columns=present, use_threads=most_rows >= _BATCH_ROWS
    ):
        for name in absent:  # It was added after this run was stored.
            batch = batch.append_column(name, pa.nulls(len(batch), TRIALS.field(name).type))
        yield batch.select(columns)


def _journal_batches(
    run: StoredRun, record: RunRecord, columns: Sequence[str], most_rows: int = _BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    faults: list[str] = []
    row_type, count = pa.struct([TRIALS.field(name) for name in columns]), 0
    rows = itertools.chain.from_iterable(run.journal.read(faults.append))
    converted_rows, joined_rows = min(most_rows, _CONVERTED_ROWS), min(most_rows, _JOINED_ROWS)
    lists = iter(lambda: list(itertools.islice(rows, converted_rows)), [])
    pieces = (pa.array(some, row_type) for some in lists)
    # Each piece is hundreds of small allocations. Keeping a batch's worth would fragment the heap.
    larger_pieces = _joined(pieces, joined_rows // converted_rows)
    for joined in _joined(larger_pieces, most_rows // joined_rows):
        count += len(joined)
        yield pa.RecordBatch.from_struct_array(joined)
    if count < record.tally.trials and not faults:  # The record is saved after the rows.
        had = plural(record.tally.trials, "trial")
        faults.append(f"{run.journal.location} is cut short: it has {count:,} of {had}")
    if faults:
        more = f" ({plural(len(faults) - 1, 'more line')} too)" if faults[1:] else ""
        way_out = run.resume_to("measures what is missing")
        run.files.warn_that(JOURNAL, f"{faults[0]}{more}. {way_out}")
    else:
        run.files.found_intact(JOURNAL)


def _joined(arrays: Iterator[pa.Array], at_a_time: int) -> Iterator[pa.Array]:
    return map(pa.concat_arrays, iter(lambda: list(itertools.islice(arrays, at_a_time)), []))


def write_dataset(run: StoredRun, record: RunRecord, trials: int) -> None:
    """Merges the journal, and puts the checksums in the record, which the caller saves."""
    batches = _journal_batches(run, record, TRIALS.names)
    with run.write_dataset() as file:
        rows = write_parquet(merged([record], param_columns([run]), TRIALS, batches), file)
        if rows < trials:
            raise SweepError(
                f"{run.journal.location} has {plural(rows, 'intact row')}, "
                f"but was given {trials:,}."
            )
        checksums = checksum(file), block_checksums(file)
    record.sha256, record.block_checksums = checksums


def cases_of(run: StoredRun) -> Iterator[Case]:
    """Yields the run's plan or, with a warning if that is lost, the cases that have rows."""
    cases = run.read_cases()
    try:
        first = list(itertools.islice(cases, 1))
    except Damaged as error:
        run.files.warn_that(CASES, f"{error} Until then, the cases are taken from the rows.")
        yield from cases_in_rows(run)
    else:
        yield from itertools.chain(first, cases)  # After the first, falling back would repeat some.


def find_case_of(run: StoredRun, prefix: str) -> Case:
    return find_case(cases_of(run), prefix, f"sweep show {run.run_id}")


def cases_in_rows(run: StoredRun, *, from_journal: bool = False) -> list[Case]:
    columns = ["case_id", "params", "device", "threads", "tags"]
    batches = trial_batches(run, columns)
    if from_journal:
        batches = _journal_batches(run, run.read_record_quickly(), columns)
    cases: dict[str, Case] = {}
    for batch in batches:
        for case_id, *rest, tags in zip(*batch.to_pydict().values(), strict=True):
            if case_id not in cases:
                params, device, threads = rest
                cases[case_id] = Case(case_id, params, device, threads, tuple(tags or ()))
    return list(cases.values())


def read_columns(run: StoredRun, columns: Sequence[str]) -> pa.Table:
    schema = pa.schema(TRIALS.field(name) for name in columns)
    return pa.Table.from_batches(trial_batches(run, columns), schema)


def param_columns(runs: Iterable[StoredRun]) -> ParamColumns:
    return ParamColumns(params_of(_distinct_cases(runs)))


def _distinct_cases(runs: Iterable[StoredRun]) -> Iterator[Case]:
    """Skips the cases that runs repeat. It remembers a limited number, to save memory."""
    seen: set[str] = set()
    for run in runs:
        for case in cases_of(run):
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
    """Adds the param columns to the rows, and the runs' records to the schema's metadata."""
    runs = [record.model_dump(mode="json", exclude=_KNOWN_AFTER_THE_MERGE) for record in records]
    metadata = {"sweep": json.dumps({"format_version": FORMAT_VERSION, "runs": runs})}
    return pa.RecordBatchReader.from_batches(
        params.extend(schema).with_metadata(metadata), map(params.add_to, batches)
    )


def read_trials(run: StoredRun, columns: Sequence[str], **wanted: Wanted) -> list[Any]:
    """Returns the rows that `rows_with` keeps, with their `params` parsed."""
    batches = (rows_with(batch, **wanted).to_pylist() for batch in trial_batches(run, columns))
    return [with_parsed_params(row) for rows in batches for row in rows]


def trials_in_plan_order(run: StoredRun, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yields tables that each hold whole cases. `columns` must include `case_id`."""
    parts = _packed_parts(run, columns)
    for part in sorted(parts):
        trials = pa.concat_tables(pa.ipc.open_stream(each).read_all() for each in parts.pop(part))
        yield trials.sort_by("position").drop_columns("position")


def _packed_parts(run: StoredRun, columns: Sequence[str]) -> dict[int, list[bytes]]:
    """Groups the rows by their place in the plan, compressed until all are read."""
    planned = {case.case_id: position for position, case in enumerate(cases_of(run))}
    part_size = max(_CASES_IN_A_PART, len(planned) // _MOST_PARTS)
    parts = defaultdict(list)
    most_rows = max(_BATCH_ROWS, _ROWS_IN_A_PIECE * len(planned) // part_size)
    for batch in trial_batches(run, columns, most_rows):
        try:
            positions = np.fromiter(map(planned.__getitem__, batch["case_id"].to_pylist()), int)
        except KeyError as error:
            raise SweepError(
                f"Run {run.run_id} is damaged: it has trials of {error}, which is not in its plan."
            ) from None
        part_of = (positions // part_size).astype(np.uint16)  # NumPy sorts these in linear time.
        placed = batch.append_column("position", pa.array(positions))
        placed = placed.take(np.argsort(part_of, kind="stable"))
        start = 0
        for part, rows in enumerate(np.bincount(part_of).tolist()):
            if rows:
                parts[part].append(_packed(placed.slice(start, rows)))
            start += rows
    return parts


def _packed(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_PACKING) as stream:
        stream.write_batch(batch)
    return bytes(sink.getvalue())
