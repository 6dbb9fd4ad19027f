"""A run's trials in the order of its plan, a part at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from orchestrator.model.errors import SweepError
from orchestrator.store.dataset import trial_batches
from orchestrator.store.stored_run import StoredRun

_CASES_IN_A_PART = 8192
_MOST_PARTS = 32  # Each batch is cut into this many pieces, and small ones compress badly.
_PACKING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


def trials_in_plan_order(run: StoredRun, columns: Sequence[str]) -> Iterator[pa.Table]:
    """All of a case's trials are in one table. `columns` must include `case_id`."""
    parts = _packed_parts(run, columns)
    for part in sorted(parts):
        trials = pa.concat_tables(pa.ipc.open_stream(each).read_all() for each in parts.pop(part))
        yield trials.sort_by("position").drop_columns("position")


def _packed_parts(run: StoredRun, columns: Sequence[str]) -> dict[int, list[bytes]]:
    """A case's rounds lie all over the dataset, so they wait compressed until all are read."""
    planned = {case.case_id: position for position, case in enumerate(run.read_cases())}
    part_size = max(_CASES_IN_A_PART, len(planned) // _MOST_PARTS)
    parts = defaultdict(list)
    for batch in trial_batches(run, columns):
        try:
            positions = np.array([planned[case_id] for case_id in batch["case_id"].to_pylist()])
        except KeyError as error:
            raise SweepError(
                f"Run {run.run_id} is damaged: it has trials of {error}, which is not in its plan."
            ) from None
        placed, part_of = (
            batch.append_column("position", pa.array(positions)),
            positions // part_size,
        )
        for part in np.unique(part_of).tolist():
            parts[part].append(_packed(placed.take(np.flatnonzero(part_of == part))))
    return parts


def _packed(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_PACKING) as stream:
        stream.write_batch(batch)
    return bytes(sink.getvalue())
