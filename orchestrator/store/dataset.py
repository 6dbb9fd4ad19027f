"""Runs as streams of Arrow batches, so that memory does not grow with their size."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.errors import SweepError
from orchestrator.store.journal import read_journal
from orchestrator.store.params import ParamColumns
from orchestrator.store.runs import StoredRun
from orchestrator.store.schema import FORMAT_VERSION, TRIALS

_BATCH_ROWS = 16_384
# As Python objects rows are several times larger, and a few convert faster than many.
_CONVERTED_ROWS = 256
_logger = logging.getLogger(__name__)


def trial_batches(
    run: StoredRun, columns: Sequence[str] = TRIALS.names
) -> Iterator[pa.RecordBatch]:
    """From the merged dataset of a finished run, and from the journal of any other."""
    if run.read_record().finished_at:
        try:
            dataset = pq.ParquetFile(
                run.dataset_path,
                page_checksum_verification=True,
                pre_buffer=False,  # It would keep all that it has read.
            )
            if missing := set(columns) - set(dataset.schema_arrow.names):
                raise pa.ArrowInvalid(f"it has no column {min(missing)}")
            yield from dataset.iter_batches(_BATCH_ROWS, columns=list(columns))
        except (OSError, pa.ArrowInvalid) as error:
            raise SweepError(
                f"Cannot read {run.dataset_path}: {error}\n"
                f"`sweep resume {run.run_id}` builds it again from the journal."
            ) from None
        return
    pieces = _journal_pieces(run, pa.struct([TRIALS.field(name) for name in columns]))
    while some := list(itertools.islice(pieces, _BATCH_ROWS // _CONVERTED_ROWS)):
        yield pa.concat_batches(some)


def _journal_pieces(run: StoredRun, row_type: pa.StructType) -> Iterator[pa.RecordBatch]:
    rows = itertools.chain.from_iterable(read_journal(run.journal_path, _logger.warning))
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


def merged(
    runs: Sequence[StoredRun],
    schema: pa.Schema = TRIALS,
    batches_of: Callable[[StoredRun], Iterable[pa.RecordBatch]] = trial_batches,
) -> pa.RecordBatchReader:
    """The runs' rows with their param columns, and their records as the schema's metadata."""
    params = ParamColumns(case.params for run in runs for case in run.read_cases())
    # The tally and finishing time are left out, as they are known only after the merge.
    records = [
        run.read_record().model_dump(mode="json", exclude={"tally", "finished_at", "stop_reason"})
        for run in runs
    ]
    metadata = {"sweep": json.dumps({"format_version": FORMAT_VERSION, "runs": records})}
    return pa.RecordBatchReader.from_batches(
        params.extend(schema).with_metadata(metadata),
        (params.add_to(batch) for run in runs for batch in batches_of(run)),
    )
