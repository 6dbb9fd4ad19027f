"""Filters Arrow rows on the calling thread.

Arrow evaluates an expression, such as `pc.field("a") == 1`, on threads that hold the table after
the call has returned. If one frees a NumPy buffer while Python exits, the process aborts.
"""

from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)
Wanted = str | int | tuple[str, ...]


def rows_with(rows: Rows, **wanted: Wanted) -> Rows:
    """Keeps the rows that have each named column's value, or any of a tuple's values."""
    for name, value in wanted.items():
        if isinstance(value, tuple):
            rows = rows.filter(pc.is_in(rows[name], pa.array(value, pa.string())))
        else:
            rows = rows.filter(pc.equal(rows[name], value))
    return rows
