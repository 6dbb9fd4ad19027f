"""Sets a night's changes against the series that did not change, to say what they share."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from orchestrator.analysis.estimate import ERROR_RATE, judge
from orchestrator.analysis.explain import Observation, explain
from orchestrator.analysis.features import Features, case_features
from orchestrator.history.model import Change, Run, Series
from orchestrator.model.comparison import Estimate

_EARLIER_RUNS = 10
_FEWEST_CHANGES = 3  # Fewer make no region, and a large sweep is slow to search.


class Explainer:
    def __init__(self, runs: Sequence[Run], series: Sequence[Series]) -> None:
        self._columns = {run: index for index, run in enumerate(runs)}
        self._series = series
        self._features: dict[Series, Features] = {}

    def explain(self, changes: Sequence[Change], margin: float) -> list[str]:
        if len(changes) < _FEWEST_CHANGES:
            return []
        began = Counter(change.began for change in changes).most_common(1)[0][0]
        others = self._estimates(self._columns[began], self._columns[changes[0].found])
        observations = []
        for change in changes:
            others.pop(change.series, None)
            features = self._features_of(change.series)
            observations.append(Observation(features, change.estimate, change.direction))
        for series, estimate in others.items():
            verdict = judge(estimate, significant=False, margin=margin)
            observations.append(Observation(self._features_of(series), estimate, verdict))
        return explain(observations)

    def _estimates(self, began: int, found: int) -> dict[Series, Estimate]:
        """Of every series that has times on both sides, over the same nights as the changes."""
        first = max(began - _EARLIER_RUNS, 0)
        logs = np.log([each.seconds[first : found + 1] for each in self._series])
        before, after = np.hsplit(logs, [began - first])
        earlier, later = np.isfinite(before).sum(axis=1), np.isfinite(after).sum(axis=1)
        rows = np.flatnonzero((earlier > 1) & (later > 0))
        before, after, earlier, later = before[rows], after[rows], earlier[rows], later[rows]
        shifts = np.nanmean(after, axis=1) - np.nanmean(before, axis=1)
        errors = np.nanstd(before, axis=1, ddof=1) * np.sqrt(1 / earlier + 1 / later)
        reaches = -errors * special.stdtrit(earlier - 1, ERROR_RATE / 2)
        return {
            self._series[row]: Estimate(shift, shift - reach, shift + reach)
            for row, shift, reach in zip(
                rows.tolist(), shifts.tolist(), reaches.tolist(), strict=True
            )
        }

    def _features_of(self, series: Series) -> Features:
        if series not in self._features:
            features = case_features(series.case, series.hardware)
            labels = {"arm": f"in arm {series.arm}", **features.labels}
            self._features[series] = Features(labels, features.numbers)
        return self._features[series]
