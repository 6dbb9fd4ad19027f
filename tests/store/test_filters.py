"""Filtering rows without Arrow's threads."""

import pyarrow as pa
import pytest

from orchestrator.store.filters import rows_with

ROWS = {"id": [0, 1, 2, 3], "status": ["ok", "oom", None, "ok"], "threads": [1, 1, 2, 2]}


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ({"status": "ok"}, [0, 3]),
        ({"status": ("oom", "error")}, [1]),
        ({"status": "ok", "threads": 2}, [3]),
        ({"status": "error", "threads": 2}, []),
        ({}, [0, 1, 2, 3]),
    ],
)
def test_rows_are_kept_if_every_column_matches(make, wanted, kept):
    assert rows_with(make(ROWS), **wanted)["id"].to_pylist() == kept
