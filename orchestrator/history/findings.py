"""Finds the changes in a sweep's series, and groups them by the run that showed them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from orchestrator.analysis.estimate import ERROR_RATE, judge
from orchestrator.analysis.explain import Observation, explain
from orchestrator.analysis.features import Features, case_features
from orchestrator.analysis.settings import differing_files, differing_settings
from orchestrator.history.detection.changes import Detection
from orchestrator.history.model import Change, Findings, Kind, Run, Series, Standing
from orchestrator.history.search import search
from orchestrator.model.comparison import Estimate
from orchestrator.model.errors import UsageError
from orchestrator.model.labels import NIGHT
from orchestrator.store.record import RunRecord

_FEW = 3
_EARLIER_RUNS = 10
_FEWEST_CHANGES = 3  # Fewer make no region, and a large sweep is slow to search.


def gather_findings(
    runs: Sequence[Run], series: Sequence[Series], records: Mapping[str, RunRecord]
) -> list[Findings]:
    margins = [records[run.run_id].spec["measure"]["margin"] for run in runs]
    groups: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for each in series:
        groups[each.hardware, each.arm].append(each)

    changes: dict[int, list[Change]] = defaultdict(list)
    notes: dict[int, list[str]] = defaultdict(list)
    for place, group in sorted(groups.items()):
        seconds = np.array([each.medians for each in group])
        is_new_build = _new_builds(runs, records, place)
        detections: dict[int, list[Detection]] = defaultdict(list)
        for detection in search(group, is_new_build, margins):
            detections[detection.found].append(detection)
            changes[detection.found].append(_change(detection, group[detection.series], runs))
        for index, found in detections.items():
            notes[index] += _moved_together(found, int((seconds[:, index] > 0).sum()), place[0])

    explainer = _Explainer(runs, series)
    findings = []
    for index, unsorted in sorted(changes.items()):
        ordered = sorted(unsorted, key=lambda change: -change.estimate.log_ratio)
        settings = [
            note
            for old, new in dict.fromkeys((each.before, each.first_changed) for each in ordered)
            for note in _changed_settings(records[old.run_id], records[new.run_id])
        ]
        findings.append(
            Findings(
                runs[index],
                ordered,
                explainer.explain(ordered, margins[index]),
                list(dict.fromkeys([*notes[index], *settings])),
            )
        )
    return findings


def _new_builds(
    runs: Sequence[Run], records: Mapping[str, RunRecord], place: tuple[str, str]
) -> list[bool]:
    """Says of each run whether its build, files, settings or labels differ from the last one's."""
    software = {
        run: (
            run.builds[place],
            run.revision,
            records[run.run_id].file_digests,
            [records[run.run_id].spec[key] for key in ("env", "arms")],
            {key: value for key, value in run.labels.items() if key != NIGHT},
        )
        for run in runs
        if place in run.builds
    }
    new = {run for last, run in pairwise(software) if software[last] != software[run]}
    return [run in new for run in runs]


def _change(detection: Detection, series: Series, runs: Sequence[Run]) -> Change:
    before, began, found = runs[detection.before], runs[detection.began], runs[detection.found]
    kind = Kind.DRIFT if detection.is_drift else Kind.STEP
    standing = (
        Standing.NOT_REPRODUCED if _lasted_one_night(detection, series) else Standing.SUSPECTED
    )
    return Change(series, kind, detection.estimate, before, began, found, standing)


def _lasted_one_night(detection: Detection, series: Series) -> bool:
    seconds = series.comparable(detection.before, detection.found)
    later = seconds[detection.found + 1 :]
    if detection.began != detection.found or not len(later := later[later > 0]):
        return False
    undone = np.log(seconds[detection.found] / later[0]) / detection.estimate.log_ratio
    return bool(undone > 0.8)


def _moved_together(detections: Sequence[Detection], measured: int, hardware: str) -> Iterator[str]:
    shared = [each for each in detections if each.with_the_rest]
    directions = Counter(each.estimate.log_ratio > 0 for each in shared or detections)
    is_slower, count = directions.most_common(1)[0]
    if count >= _FEW and (shared or count > measured / 2):
        yield (
            f"{count:,} of {measured:,} series on {hardware} got "
            f"{'slower' if is_slower else 'faster'} together. Unless a paired run confirms it, "
            "that may be the machine, and not code that they all use."
        )


def _changed_settings(old: RunRecord, new: RunRecord) -> Iterator[str]:
    try:
        yield from differing_settings(old.spec, new.spec)
    except UsageError as error:
        yield str(error)
    yield from differing_files(old.file_digests, new.file_digests)


class _Explainer:
    """Sets a night's changes against the series that did not change, to say what they share."""

    def __init__(self, runs: Sequence[Run], series: Sequence[Series]) -> None:
        self._columns = {run: index for index, run in enumerate(runs)}
        self._series = series
        self._features_of = functools.cache(_features_of)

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
        logs = np.log(
            [each.comparable(began - 1, found)[first : found + 1] for each in self._series]
        )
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


def _features_of(series: Series) -> Features:
    features = case_features(series.case, series.hardware)
    return Features({"arm": f"in arm {series.arm}", **features.labels}, features.numbers)
