"""Derives the dataset's Arrow schema from the annotations of `Row`."""

from collections.abc import Sequence
from types import UnionType
from typing import Any, get_args, get_origin, is_typeddict

import pyarrow as pa

from orchestrator.model.row import Row, Status, Timestamp

FORMAT_VERSION = 1
_SCALARS = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    Status: pa.string(),
    Timestamp: pa.timestamp("us", tz="UTC"),
}


def _arrow_type(hint: Any) -> pa.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:  # `X | None`
        return _arrow_type(arguments[0])
    if origin in (list, Sequence):
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(*map(_arrow_type, arguments))
    if is_typeddict(hint):
        return pa.struct({name: _arrow_type(each) for name, each in hint.__annotations__.items()})
    return _SCALARS[hint]


TRIALS = pa.schema(_arrow_type(Row))
# Every release wrote these, so a dataset that lacks one is damaged.
REQUIRED_COLUMNS = frozenset(TRIALS.names[: TRIALS.names.index("log") + 1])
