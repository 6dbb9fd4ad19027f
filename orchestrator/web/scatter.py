"""The points of a run's charts: a chart for each kind of hardware."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.formatting import format_place, format_seconds

_CROWDED = 1000
_GRID = 50
_SERIES = ["arm", "device", "threads"]


def charts(cases: pa.Table, axis: str | None) -> list[dict[str, Any]]:
    """Time against a column. Without one, the cases are ranked by their time."""
    timed = cases.filter(pc.field("shown_s") > 0)
    if axis:
        timed = timed.filter(pc.field(axis).is_valid())
    return [
        _chart(hardware, timed.filter(pc.field("hardware") == hardware), axis)
        for hardware in sorted(pc.unique(timed["hardware"]).drop_null().to_pylist())
    ]


def bearing_on_time(cases: pa.Table, axis: str) -> float:
    """How much of the times' variety a column accounts for, weighted by the cases that have it."""
    known = cases.select([axis, "shown_s"]).drop_null().filter(pc.field("shown_s") > 0)
    x, y = (np.log(column.to_numpy()) for column in known.columns)
    if len(known) < 2 or not np.ptp(x) or not np.ptp(y):
        return 0
    return len(known) * float(np.corrcoef(x, y)[0, 1]) ** 2


def _chart(hardware: str, cases: pa.Table, axis: str | None) -> dict[str, Any]:
    x = cases[axis] if axis else pc.rank(cases["shown_s"])
    points = cases.select([*_SERIES, "case_id", "label", "shown_s"]).append_column("x", x)
    if len(points) > _CROWDED:
        points = _thinned(points, is_log=bool(axis))
    series: dict[str, list[list[Any]]] = {}
    for point in points.sort_by([(name, "ascending") for name in _SERIES]).to_pylist():
        place = format_place(point["device"], point["threads"])
        name = place if point["arm"] == DEFAULT_ARM else f"{point['arm']}, {place}"
        text = f"{format_seconds(point['shown_s'])}: {point['label'][:200]}"
        series.setdefault(name, []).append([point["x"], point["shown_s"], text, point["case_id"]])
    return {"hardware": hardware, "thinned": len(points) < len(cases), "series": [*series.items()]}


def _thinned(points: pa.Table, *, is_log: bool) -> pa.Table:
    """One point of a series for each cell of a grid, which keeps the shape and every outlier."""
    x, y = points["x"].to_numpy().astype(float), np.log(points["shown_s"].to_numpy())
    cells = points.select(_SERIES).append_column("row", pa.array(np.arange(len(points))))
    for name, values in (("x", np.log(x) if is_log else x), ("y", y)):
        share = (values - values.min()) / (np.ptp(values) or 1)
        cells = cells.append_column(name, pa.array(np.round(share * _GRID)))
    first = cells.group_by([*_SERIES, "x", "y"], use_threads=False).aggregate([("row", "min")])
    return points.take(first["row_min"])
