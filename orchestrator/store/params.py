"""The typed `param_<name>` columns.

Arrow's own inference would turn "007" into 7 and 5 into true. Here a column has a type only if
every value fits it exactly, and is text otherwise.
"""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from orchestrator.model.case import canonical_json, parse_all

# A kind is a scalar's name, [kind] for a list, {key: kind} for a mapping, or None if only null.
Kind = str | list[Any] | dict[str, Any] | None
_MIXED = "mixed"
_SCALARS = {"bool": pa.bool_(), "int": pa.int64(), "long": pa.int64(), "float": pa.float64()}


def _kind(value: Any) -> Kind:
    if isinstance(value, list):
        item: Kind = None
        for each in value:
            item = _join(item, _kind(each))
        return _MIXED if item == _MIXED else [item]
    if isinstance(value, dict):
        fields = {key: _kind(each) for key, each in value.items()}
        return _MIXED if not fields or _MIXED in fields.values() else fields
    if type(value) is int and abs(value) > 2**53:  # No float holds it exactly.
        return "long" if -(2**63) <= value < 2**63 else _MIXED
    return None if value is None else type(value).__name__


def _join(left: Kind, right: Kind) -> Kind:
    if left is None or right is None or left == right:
        return right if left is None else left
    if isinstance(left, list) and isinstance(right, list):
        item = _join(left[0], right[0])
        return _MIXED if item == _MIXED else [item]
    if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
        fields = {key: _join(left[key], right[key]) for key in left}
        return _MIXED if _MIXED in fields.values() else fields
    for wider in ("long", "float"):
        if (left, right) in (("int", wider), (wider, "int")):
            return wider
    return _MIXED


def _arrow_type(kind: Kind) -> pa.DataType:
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct({key: _arrow_type(each) for key, each in kind.items()})
    return _SCALARS.get(kind or "", pa.string())


def _as_text(value: Any) -> str | None:
    """JSON, except that text which could not be taken for JSON goes without quotes."""
    if isinstance(value, str):
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return None if value is None else canonical_json(value)


class ParamColumns:
    def __init__(self, all_params: Iterable[dict[str, Any]]) -> None:
        kinds: dict[str, Kind] = {}
        for params in all_params:
            for name, value in params.items():
                kinds[name] = _join(kinds.get(name), _kind(value))
        self._kinds = dict(sorted(kinds.items()))
        self.names = list(self._kinds)

    def extend(self, schema: pa.Schema) -> pa.Schema:
        for name, kind in self._kinds.items():
            schema = schema.append(pa.field(f"param_{name}", _arrow_type(kind)))
        return schema

    def add_to(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        encoded = batch.column("params").dictionary_encode()
        distinct = parse_all(encoded.dictionary.to_pylist())
        for name, kind in self._kinds.items():
            values = [params.get(name) for params in distinct]
            if kind == _MIXED:
                values = [_as_text(value) for value in values]
            column = pa.array(values, _arrow_type(kind)).take(encoded.indices)
            batch = batch.append_column(f"param_{name}", column)
        return batch
