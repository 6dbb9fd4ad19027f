"""The points of a run's charts: a chart for each kind of hardware."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.grouped import Array, as_numpy, number_distinct
from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.formatting import format_params, format_place, format_seconds
from orchestrator.store.filters import rows_with

CROWDED = 1000
_GRID = 50
_SERIES = ["arm", "device", "threads", "is_steady"]


def charts(cases: pa.Table, axis: str | None) -> list[dict[str, Any]]:
    """Time against a column. The cases without it are ranked by time, in charts of their own."""
    drawn = [*_SERIES, "hardware", "case_id", "params", "shown_s", *filter(None, [axis])]
    timed = _timed(cases.select(drawn))
    has_axis = as_numpy(timed[axis].is_valid()) if axis else np.zeros(len(timed), bool)
    return [
        _chart(hardware, here, column)
        for hardware in sorted(pc.unique(timed["hardware"]).drop_null().to_pylist())
        for column, is_wanted in ((axis, has_axis), (None, ~has_axis))
        if len(here := rows_with(timed.filter(is_wanted), hardware=hardware))
    ]


def bearing_on_time(cases: pa.Table, axis: str) -> float:
    """How much of the times' variety a column accounts for, weighted by the cases that have it."""
    known = _timed(cases.select([axis, "shown_s"]).drop_null())
    x, y = (np.log(column.to_numpy()) for column in known.columns)
    if len(known) < 2 or not np.ptp(x) or not np.ptp(y):
        return 0
    return len(known) * float(np.corrcoef(x, y)[0, 1]) ** 2


def _timed(cases: pa.Table) -> pa.Table:
    return cases.filter(pc.greater(cases["shown_s"], 0))


def _chart(hardware: str, cases: pa.Table, axis: str | None) -> dict[str, Any]:
    x = cases[axis] if axis else pc.rank(cases["shown_s"])
    points = cases.append_column("x", x)
    if len(points) > CROWDED:
        across = np.log(as_numpy(x)) if axis else as_numpy(x).astype(float)
        up = np.log(as_numpy(points["shown_s"]))
        points = points.take(one_for_each_cell(points.select(_SERIES).columns, across, up))
    series: dict[str, list[list[Any]]] = {}
    for point in points.sort_by([(name, "ascending") for name in _SERIES]).to_pylist():
        place = format_place(point["device"], point["threads"])
        name = place if point["arm"] == DEFAULT_ARM else f"{point['arm']}, {place}"
        label = format_params(json.loads(point["params"]))
        seconds, measure = point["shown_s"], "steady" if point["is_steady"] else "median"
        text = f"{measure} {format_seconds(seconds)}: {label[:200]}"
        series.setdefault(name, []).append([point["x"], seconds, text, measure, point["case_id"]])
    notes = {"thinned": len(points) < len(cases), "ranked": axis is None}
    return {"hardware": hardware, **notes, "series": [*series.items()]}


def one_for_each_cell(series: Sequence[pa.ChunkedArray | Array], x: Array, y: Array) -> Array:
    """Picks a point of each series in each cell of a grid, which keeps shape and outliers."""
    cells = [np.round((each - each.min()) / (np.ptp(each) or 1) * _GRID) for each in (x, y)]
    return number_distinct([*series, *cells])[1]
