"""A sweep's history, ready to be searched and charted."""

import math
from typing import Any

from orchestrator.formatting import format_params, format_seconds
from orchestrator.history.model import Change, History, Series, Standing
from orchestrator.reports import wording
from orchestrator.reports.history import name_series, outcome
from orchestrator.web.queries import HistoryQuery


class Timeline:
    def __init__(self, history: History) -> None:
        self.history = history
        self._changes: dict[Series, list[Change]] = {}
        for change in history.changes:
            self._changes.setdefault(change.series, []).append(change)
        self._words = {
            series: f"{series.case.case_id} {name_series(series)} {series.hardware}".lower()
            for series in sorted(history.series, key=self._news, reverse=True)
        }

    def changes_of(self, series: Series) -> list[Change]:
        return self._changes.get(series, [])

    def select(self, query: HistoryQuery) -> list[Series]:
        """Those with the latest and largest changes come first."""
        words = query.q.lower().split()
        return [
            series
            for series, text in self._words.items()
            if all(word in text for word in words)
            and query.found in (None, *(change.found.run_id for change in self.changes_of(series)))
        ]

    def as_json(self, series: Series) -> dict[str, Any]:
        case = series.case
        return {
            "case_id": case.case_id,
            "params": case.params,
            "device": case.device,
            "threads": case.threads,
            "hardware": series.hardware,
            "arm": series.arm,
            "times": series.times,
            "changes": [change.to_json() for change in self.changes_of(series)],
        }

    def charts(self, shown: list[Series]) -> dict[str, Any]:
        runs = [
            {
                "id": run.run_id,
                "at": f"{run.created_at:%Y-%m-%d %H:%M:%S.%f}",
                "labels": format_params(run.labels),
            }
            for run in self.history.runs
        ]
        return {"runs": runs, "series": [self._chart(series) for series in shown]}

    def _chart(self, series: Series) -> dict[str, Any]:
        marks = [
            {
                "began": change.began.run_id,
                "text": wording.format_ratio(change.estimate),
                "color": tone(change),
                "isSure": change.standing is Standing.CONFIRMED,
            }
            for change in self.changes_of(series)
        ]
        times = series.times
        texts = [time and format_seconds(time) for time in times]
        return {"case": series.case.case_id, "times": times, "texts": texts, "marks": marks}

    def _news(self, series: Series) -> tuple[float, ...]:
        ranks = (
            (
                change.found.created_at.timestamp(),
                change.is_regression,
                change.standing is not Standing.NOT_REPRODUCED and change.estimate.log_ratio > 0,
                abs(change.estimate.log_ratio),
            )
            for change in self.changes_of(series)
        )
        return max(ranks, default=(-math.inf,))


def tone(change: Change) -> str:
    """The name of its colour in the style sheets."""
    tones = {"regression": "slower", "suspected slowdown": "inconclusive", "faster": "faster"}
    return tones.get(outcome(change), "same")
