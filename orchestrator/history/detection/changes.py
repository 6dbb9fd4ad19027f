"""Finds steps and drift in the series of one kind of hardware, a night at a time.

Nothing looks ahead, so later nights cannot alter what an earlier one found. The machine's own
movement, which is the median over the series, is taken out of each and watched as one more.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from orchestrator.analysis.estimate import student
from orchestrator.history.detection.levels import WINDOW, Indices, Levels, Mask, Split
from orchestrator.history.detection.noise import Floats
from orchestrator.history.detection.tails import HEAVIEST
from orchestrator.model.comparison import Estimate

# The chance of a false alarm that a night's tests share, and the most that one of them gets.
_NIGHTLY_RISK = 0.06
_GREATEST_RISK = 1e-3
_FALSE_DISCOVERIES = 0.01
_SERIES_FOR_A_MEDIAN = 8
_AT_ONCE = math.log(1.2)
_FIRST_NIGHTS, _MANY_SERIES = 10, 100
_FURTHER_DRIFT = math.log(1.25)
_SUDDEN_NIGHTS = 3
_SHORTEST_RAMP = 4
# By how many variances a step must fit better than a ramp to rule it out.
_CLEARLY = 8.0
_MACHINE = np.zeros(1, np.intp)


@dataclass(frozen=True, slots=True)
class Detection:
    """A change. `series` is a row of the times; `before`, `began` and `found` are columns."""

    series: int
    estimate: Estimate
    is_drift: bool
    before: int
    began: int
    found: int
    with_the_rest: bool  # Most series of the hardware moved at once.


class _Creep(NamedTuple):
    """A change that was found slowly, and so may be a drift that is still going on."""

    is_slower: bool
    level: float
    run: int


def find_changes(
    seconds: Floats, *, is_new_build: Sequence[bool], margins: Sequence[float]
) -> list[Detection]:
    """Searches a table of times: a row a series, a column a run, and NaN for no time."""
    watch = _Watch(*seconds.shape)
    return [
        detection
        for run, (is_new, margin) in enumerate(zip(is_new_build, margins, strict=True))
        for detection in watch.add(run, np.log(seconds[:, run]), is_new, math.log1p(margin))
    ]


class _Watch:
    def __init__(self, series_count: int, run_count: int) -> None:
        self._own = Levels(series_count, run_count)
        self._machine = Levels(1, run_count)
        self._offsets = np.zeros(run_count)  # the machine's part of each run's times
        self._spikes: deque[float] = deque([0.0], WINDOW)
        self._creeps: dict[int, _Creep] = {}

    def add(self, run: int, logs: Floats, is_new_build: bool, margin: float) -> Iterator[Detection]:
        own, machine = self._own, self._machine
        rows = np.flatnonzero(np.isfinite(logs))
        if not len(rows):
            return
        known = rows[own.length[rows] > 0]
        has_median = len(known) >= _SERIES_FOR_A_MEDIAN
        self._offsets[run] = (
            own.usual_move(known, logs[known]) if has_median else machine.level(_MACHINE)[0]
        )
        own.add(rows, logs[rows] - self._offsets[run], run)
        self._spikes.append(own.last_spike[rows].max())
        if has_median or not machine.length[0]:
            machine.add(_MACHINE, self._offsets[run : run + 1], run)
            self._spikes[-1] = max(self._spikes[-1], machine.last_spike[0])
        # One night can be a bad one. It takes a new build, and more than any bad night has shown.
        at_once = self._beyond_bad_nights(run, len(rows)) if is_new_build else math.inf
        if has_median:
            shared = machine.best_split(_MACHINE)
            if _is_change(machine, _MACHINE, shared, _GREATEST_RISK, margin, at_once)[0]:
                yield from self._moved_together(known, shared, margin)
        if len(known := known[own.length[known] > 1]):
            yield from self._moved_alone(known, margin, at_once)

    def _beyond_bad_nights(self, run: int, series_count: int) -> float:
        # Among many series, a record night is likely to come before the tails are known.
        is_unknown = len(self._spikes) <= _FIRST_NIGHTS and series_count >= _MANY_SERIES
        heaviness = HEAVIEST if is_unknown else self._own.tails[run].heaviness
        return max(_AT_ONCE, 1.5 * heaviness * max(self._spikes))

    def _moved_alone(self, rows: Indices, margin: float, at_once: float) -> Iterator[Detection]:
        split = self._own.best_split(rows)
        risk = min(_NIGHTLY_RISK / len(rows), _GREATEST_RISK)
        is_change = _is_change(self._own, rows, split, risk, margin, at_once)
        rows, shifts = rows[is_change], split.shift[is_change]
        measured = self._as_measured(rows, split.nights[is_change])
        # A series that stood still while the others moved has not changed.
        has_moved = measured.shift / shifts > 0.5
        has_moved &= np.abs(measured.shift) > _least_shift(measured.nights, margin)
        for index in np.flatnonzero(has_moved).tolist():
            row, nights = int(rows[index]), int(measured.nights[index])
            ramp = _fit_ramp(self._own, row, nights)
            yield from self._report(row, nights, _estimate(measured, index), ramp, False)
            self._own.restart(row, nights)

    def _moved_together(self, rows: Indices, shared: Split, margin: float) -> Iterator[Detection]:
        """Reports the series that took part in a change of the whole machine."""
        own, machine, shared_nights = self._own, self._machine, int(shared.nights[0])
        lead, ramp_nights = _fit_ramp(machine, 0, shared_nights)
        nights = (own.runs[rows] >= machine.runs[0, -shared_nights]).sum(axis=1)
        has_earlier = nights < own.length[rows]
        rows, nights = rows[has_earlier], nights[has_earlier]
        measured = self._as_measured(rows, nights)
        # The machine's noise is no longer in doubt.
        p_values = measured._replace(error=own.split(rows, nights).error).p_values()
        took_part = stats.false_discovery_control(p_values) <= _FALSE_DISCOVERIES
        took_part &= np.abs(measured.shift) > margin
        took_part &= (measured.shift * shared.shift > 0) | (p_values * len(rows) < _NIGHTLY_RISK)
        for index, (row, count) in enumerate(zip(rows.tolist(), nights.tolist(), strict=True)):
            if took_part[index]:
                span = int((own.runs[row] >= machine.runs[0, -ramp_nights]).sum())
                ramp = lead, min(span, int(own.length[row]) - 1)
                yield from self._report(row, count, _estimate(measured, index), ramp, True)
            own.restart(row, count)
        machine.restart(0, shared_nights)

    def _as_measured(self, rows: Indices, nights: Indices) -> Split:
        """Returns the splits with the machine's movement and noise added back."""
        own, machine = self._own, self._machine
        split = own.split(rows, nights, self._offsets[own.runs[rows]])
        if machine.length[0] == 1 and machine.runs[0, -2] < 0:
            return split
        before = (machine.runs[0] <= own.runs[rows, -nights - 1, None]).sum(axis=1) - 1
        shared = machine.noise[0, np.maximum(before, 0)] / own.noise[rows, -nights - 1]
        return split._replace(error=split.error * np.hypot(1, shared))

    def _report(
        self, row: int, nights: int, estimate: Estimate, ramp: tuple[float, int], together: bool
    ) -> Iterator[Detection]:
        """Unless it is more of a drift that has been reported, and has not gone far since."""
        own, (lead, ramp_nights) = self._own, ramp
        runs: list[int] = own.runs[row].tolist()
        if runs[0] < 0 and runs[-nights - 2] < 0:
            return  # A series' first night may have been the odd one.
        level = float((own.values[row, -nights:] + self._offsets[runs[-nights:]]).mean())
        is_slower = estimate.log_ratio > 0
        is_drift = lead > 0 and 2 < nights < 2 * ramp_nights
        span = ramp_nights if is_drift else nights
        before, began = runs[-span - 1], runs[-span]
        if is_drift:
            share = _share_of_rise(int(own.length[row]), nights, span)
            low, high = estimate.log_low / share, estimate.log_high / share
            estimate = Estimate(estimate.log_ratio / share, low, high, estimate.p_value)
        creep = self._creeps.get(row)
        could_be_ramp = lead > -_CLEARLY
        if could_be_ramp and creep and creep.is_slower == is_slower and own.length[row] < WINDOW:
            further = level - creep.level
            if abs(further) < _FURTHER_DRIFT:
                return
            reach = estimate.log_high - estimate.log_ratio
            estimate = Estimate(further, further - reach, further + reach, estimate.p_value)
            later = next(run for run in runs if run > creep.run)
            is_drift, before, began = True, creep.run, later
        self._creeps.pop(row, None)
        if could_be_ramp:
            self._creeps[row] = _Creep(is_slower, level, runs[-1])
        yield Detection(row, estimate, is_drift, before, began, runs[-1], together)


def _is_change(
    levels: Levels, rows: Indices, split: Split, risk: float, margin: float, at_once: float
) -> Mask:
    least = _least_shift(split.nights, margin)
    is_large = np.abs(split.shift) > np.where(split.nights == 1, max(at_once, margin), least)
    large = Split._make(column[is_large] for column in split)
    is_change: Mask = is_large.copy()
    # Most of the risk goes to the earliest look, since the later ones are many.
    risks = np.where(split.nights <= 2, risk, risk / 12)
    is_change[is_large] = large.p_values() < risks[is_large]
    # The t test assumes normal noise, so a few bad nights can pass it.
    for index in np.flatnonzero(is_change & (split.nights > 1)).tolist():
        row, nights, noise = int(rows[index]), int(split.nights[index]), float(split.noise[index])
        is_change[index] = levels.chance_of_bad_nights(row, nights, noise) < risks[index]
    return is_change


def _least_shift(nights: Indices, margin: float) -> Floats:
    """Returns the smallest shift that counts. Noise drifts too, so slow ones need more."""
    return np.where(nights > _SUDDEN_NIGHTS, 2 * margin, margin)


def _estimate(split: Split, index: int) -> Estimate:
    _, shift, error, freedom, _ = (float(column[index]) for column in split)
    return student(shift, error**2, freedom)


def _fit_ramp(levels: Levels, row: int, step_nights: int) -> tuple[float, int]:
    """Returns how much better a ramp fits than the step does, and the ramp's nights."""
    values = levels.values[row, -levels.length[row] :] / levels.noise[row, -step_nights - 1]
    count = len(values)
    if count <= _SHORTEST_RAMP:
        return -np.inf, step_nights
    age = np.arange(count)[::-1]
    spans = np.arange(_SHORTEST_RAMP, count)
    shapes = np.vstack([age < step_nights, np.maximum(spans[:, None] - age, 0)]).astype(float)
    shapes -= shapes.mean(axis=1, keepdims=True)
    explained = (shapes @ values) ** 2 / (shapes**2).sum(axis=1)
    best = explained[1:].argmax()
    return float(explained[1 + best] - explained[0]), int(spans[best])


def _share_of_rise(count: int, step_nights: int, ramp_nights: int) -> float:
    """Returns the share of a ramp's rise that a step fitted to it would show."""
    heights = np.maximum(1 - np.arange(count) / ramp_nights, 0)
    return float(heights[:step_nights].mean() - heights[step_nights:].mean())
