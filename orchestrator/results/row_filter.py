"""Filters a download's rows by `--tag` and `--where`."""

import json
from collections.abc import Collection, Sequence
from functools import cache

import pyarrow as pa

from orchestrator.model.errors import UsageError
from orchestrator.spec.conditions import Condition, MissingValue

COLUMNS = ["case_id", "device", "threads", "hardware", "arm", "status"]


class RowFilter:
    """Keeps a row if it has any of the tags and meets every condition."""

    def __init__(self, tags: Sequence[str], where: Sequence[str], params: Collection[str]) -> None:
        self._tags = set(tags)
        self._conditions = {}
        for text in where:
            try:
                self._conditions[text] = Condition(text, {*params, *COLUMNS})
            except ValueError as error:
                raise UsageError(f"--where {text}: {error}") from None
        self._keeps = cache(self._decide)  # Rounds and nights repeat the same cases.

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not self._tags and not self._conditions:
            return batch
        tags = (tuple(each or ()) for each in batch["tags"].to_pylist())
        rows = zip(tags, *(batch[name].to_pylist() for name in ["params", *COLUMNS]), strict=True)
        return batch.filter(pa.array([self._keeps(*row) for row in rows], pa.bool_()))

    def _decide(self, tags: tuple[str, ...], params: str, *columns: object) -> bool:
        if self._tags and self._tags.isdisjoint(tags):
            return False
        values = json.loads(params) | dict(zip(COLUMNS, columns, strict=True))
        for text, condition in self._conditions.items():
            try:
                if not condition(values):
                    return False
            except MissingValue:  # Only other cases have that param.
                return False
            except ValueError as error:
                raise UsageError(f"--where {text}: fails for {params[:200]}: {error}") from None
        return True
