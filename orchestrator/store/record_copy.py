"""Reads the copy of a run's record that its dataset holds. Older runs have no other spare."""

import json
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any, BinaryIO

import pyarrow as pa

from orchestrator.model.events import Tally
from orchestrator.model.row import FAILURES, worst
from orchestrator.store.checksums import checksum
from orchestrator.store.record import RunRecord, parse_fields

_COUNTED_BY = ["case_id", "hardware", "status"]


def copy_of_record(file: BinaryIO, run_id: str, *, is_whole: bool = False) -> RunRecord:
    """Counts the tally from the rows. `is_whole` adds the checksum, and when the last trial ended.

    Raises OSError or ValueError if the dataset is damaged, or is another run's.
    """
    import pyarrow.parquet as pq  # A listing seldom needs it.

    try:
        # One of Arrow's threads could still hold the file as Python exits, which aborts.
        dataset = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        [fields] = json.loads((dataset.schema_arrow.metadata or {})[b"sweep"])["runs"]
        rows = dataset.read(None if is_whole else _COUNTED_BY, use_threads=False)
    except pa.ArrowException as error:
        raise ValueError(error) from None
    record = parse_fields(fields | {"tally": {}}, RunRecord)
    if record.run_id != run_id:
        raise ValueError(f"it is the dataset of {record.run_id}")
    record.tally = _tally(rows, each_hardware=record.spec["nodes"]["each_hardware"])
    if is_whole:
        times = rows.select(["started_at", "duration_s"]).drop_null().to_pydict().values()
        ends = (start + timedelta(seconds=took) for start, took in zip(*times, strict=True))
        record.finished_at = max([record.created_at, *ends])
        record.sha256 = checksum(file)
    return record


def _tally(rows: pa.Table, *, each_hardware: bool) -> Tally:
    statuses: dict[tuple[str, Any], list[Any]] = defaultdict(list)
    for row in rows.group_by(_COUNTED_BY, use_threads=False).aggregate([]).to_pylist():
        statuses[row["case_id"], each_hardware and row["hardware"]].append(row["status"])
    outcomes = Counter("failed" if s in FAILURES else s for s in map(worst, statuses.values()))
    return Tally(outcomes["ok"], outcomes["skipped"], outcomes["failed"], 0, len(rows))
