"""A history's series, searched and charted."""

from collections.abc import Sequence
from typing import Any

from orchestrator.history.model import Change, History, Series
from orchestrator.model.formatting import format_params, format_seconds
from orchestrator.reports import wording
from orchestrator.reports.history import changed_first, name_series, outcome
from orchestrator.web.queries import HistoryQuery

_TONES = {"regression": "slower", "suspected slowdown": "inconclusive", "faster": "faster"}


def select_series(history: History, query: HistoryQuery) -> list[Series]:
    selected = changed_first(history)
    if query.found:
        night = history.findings_on(query.found)
        changed = {change.series for change in night.changes} if night else set()
        selected = [series for series in selected if series in changed]
    for word in query.q.lower().split():
        selected = [series for series in selected if word in _words(series)]
    return selected


def charts(history: History, shown: Sequence[Series]) -> dict[str, Any]:
    runs = [
        {
            "id": run.run_id,
            "at": f"{run.created_at:%Y-%m-%d %H:%M:%S.%f}",
            "labels": format_params(run.labels),
        }
        for run in history.runs
    ]
    return {"runs": runs, "series": [_chart(history, series) for series in shown]}


def tone(change: Change) -> str:
    """The name of its colour in the style sheets."""
    return _TONES.get(outcome(change), "same")


def _words(series: Series) -> str:
    return f"{series.case.case_id} {name_series(series)} {series.hardware}".lower()


def _chart(history: History, series: Series) -> dict[str, Any]:
    marks = [
        {
            "began": change.began.run_id,
            "text": wording.format_ratio(change.best_estimate),
            "color": tone(change),
            "isSure": change.is_regression,
        }
        for change in history.changes_of(series)
        if change.began in history.runs
    ]
    times = series.times
    texts = [time and format_seconds(time) for time in times]
    return {"case": series.case.case_id, "times": times, "texts": texts, "marks": marks}
