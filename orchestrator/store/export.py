"""A dataset as one file, in the format that its suffix names."""

import csv
import io
import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.model.errors import UsageError
from orchestrator.store.backends.files import atomic_write

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-[0-9.]+(e[-+]?[0-9]+)?")
_to_json = json.JSONEncoder(default=datetime.isoformat, ensure_ascii=False).encode


def write_parquet(reader: pa.RecordBatchReader, file: BinaryIO) -> int:
    # Measured numbers seldom repeat, so a dictionary of them would cost time and space.
    # Nested text goes without too, since there is little of it.
    text = [field.name for field in reader.schema if field.type == pa.string()]
    with pq.ParquetWriter(
        file, reader.schema, compression="zstd", use_dictionary=text, write_page_checksum=True
    ) as out:
        return _write_batches(reader, out.write_batch)


def _write_arrow(reader: pa.RecordBatchReader, file: BinaryIO) -> int:
    with pa.ipc.new_file(file, reader.schema) as out:
        return _write_batches(reader, out.write_batch)


def _write_jsonl(reader: pa.RecordBatchReader, file: BinaryIO) -> int:
    def write(batch: pa.RecordBatch) -> None:
        file.writelines(
            f"{_to_json(row)}\n".encode() for row in batch.to_pylist(maps_as_pydicts="strict")
        )

    return _write_batches(reader, write)


def _write_csv(reader: pa.RecordBatchReader, file: BinaryIO) -> int:
    def write(rows: list[Any]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
        file.write(text.getvalue().encode())

    write([reader.schema.names])
    return _write_batches(
        reader,
        lambda batch: write([row.values() for row in batch.to_pylist(maps_as_pydicts="strict")]),
    )


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run it as a formula. A leading quote keeps it text.
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    if isinstance(value, list | dict | bool):
        return _to_json(value)
    return value.isoformat() if isinstance(value, datetime) else value


def _write_batches(reader: pa.RecordBatchReader, write: Callable[[pa.RecordBatch], Any]) -> int:
    rows = 0
    for batch in reader:
        write(batch)
        rows += batch.num_rows
    return rows


WRITERS = {
    ".parquet": write_parquet,
    ".arrow": _write_arrow,
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
}


def export(reader: pa.RecordBatchReader, path: Path) -> int:
    """Returns the number of rows. The file appears only once it is whole."""
    write = WRITERS.get(path.suffix.lower())
    if write is None:
        raise UsageError(
            f"The name {path.name} must end in one of: {', '.join(WRITERS)}; "
            "or .json, for PyTorch's dashboard"
        )
    with atomic_write(path) as file:
        return write(reader, file)
