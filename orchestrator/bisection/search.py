"""Finds the first slow build of a list. It does no I/O: a `Compare` does the measuring.

A verdict, or the lack of one, only steers the search. A build is named only when a last run of
its own finds it slower than its predecessor.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.bisection.paired import MOST_CASES
from orchestrator.model.comparison import CaseResult, Comparison, Verdict
from orchestrator.model.errors import UsageError

SeriesKey = tuple[str, str | None]  # a case's id, and the hardware
Results = Mapping[SeriesKey, CaseResult]
# In a slowdown that creeps in, each start would find another place where it passes the margin.
_MOST_STARTS = 3


class BrokenBuild(UsageError):
    """It does not build, or the benchmark does not load in it."""


class Outcome(StrEnum):
    FOUND = "found"
    RANGE = "range"
    UNCONFIRMED = "unconfirmed"
    NOT_SLOWER = "not_slower"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Step:
    """One paired run, of the builds at two places in the list."""

    before: int
    after: int
    run_id: str
    comparison: Comparison

    @property
    def results(self) -> Results:
        """The slowest first."""
        return {(r.case.case_id, r.hardware): r for r in self.comparison.arms[0].results}

    def slower(self, among: Results | None = None) -> Results:
        return {
            key: result
            for key, result in self.results.items()
            if result.verdict is Verdict.SLOWER and (among is None or key in among)
        }


# Two places and the ids of cases; none means all that the user selected. Raises BrokenBuild.
Compare = Callable[[int, int, Sequence[str]], Step]


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    ends: Step
    last: Step  # the run that the outcome rests on
    # Slower between the ends than the last run accounts for.
    unexplained: Sequence[CaseResult] = ()


@dataclass
class Search:
    count: int
    compare: Compare
    on_skip: Callable[[int, str], None] = lambda *_: None
    # The slowdown is after the first of these places, and no later than the second.
    bounds: tuple[int, int] | None = None
    broken: set[int] = field(default_factory=set)
    undecided: set[int] = field(default_factory=set)
    # Passed as fast without a verdict for every case, so a smaller slowdown may hide there.
    doubtful: set[int] = field(default_factory=set)
    # Spans that are slower at their end, though not by a step there.
    creeping: list[tuple[int, int]] = field(default_factory=list)

    def run(self) -> Finding:
        end = self.count - 1
        ends = self.compare(0, end, [])
        slower: Results = dict(list(ends.slower().items())[:MOST_CASES])
        if not slower:
            is_clear = all(_is_no_slower(r) for r in ends.results.values() if not r.skipped)
            return Finding(Outcome.NOT_SLOWER if is_clear else Outcome.INCONCLUSIVE, ends, ends)
        start, followed = 0, slower
        while True:
            fast, slow = self._narrow(start, followed)
            last = ends if (fast, slow) == (0, end) else self.compare(fast, slow, _ids(slower))
            if last.slower(slower):
                outcome = Outcome.FOUND if slow == fast + 1 else Outcome.RANGE
                return Finding(outcome, ends, last, _unexplained(slower, last))
            self.creeping.append((start, slow))
            if slow == end or len(self.creeping) == _MOST_STARTS:
                return Finding(Outcome.UNCONFIRMED, ends, last)
            # A real step may lie beyond what has crept in, or beyond a verdict that was chance.
            start, followed = slow, self.compare(slow, end, _ids(slower)).slower(slower)
            if not followed:
                return Finding(Outcome.UNCONFIRMED, ends, last)

    def _narrow(self, start: int, followed: Results) -> tuple[int, int]:
        """Each build meets the same baseline, so that small steps add up."""
        self.bounds = fast, slow = start, self.count - 1
        while left := sorted(set(range(fast + 1, slow)) - self.broken - self.undecided):
            middle = min((abs(2 * place - fast - slow), place) for place in left)[1]
            try:
                step = self.compare(start, middle, _ids(followed))
            except BrokenBuild as error:
                self._skip(self.broken, middle, str(error))
                continue
            timed = {k: r for k, r in step.results.items() if k in followed and r.estimate}
            if slower := step.slower(followed):
                slow, followed = middle, slower
            elif not timed:
                self._skip(self.broken, middle, "none of the slower cases ran in it")
            elif cleared := self._cleared(middle, slow, timed, followed):
                if len(timed) < len(followed) or not all(map(_is_no_slower, timed.values())):
                    self.doubtful.add(middle)
                fast, followed = middle, {key: followed[key] for key in cleared}
            else:
                self._skip(self.undecided, middle, "no verdict tells it from either side")
            self.bounds = fast, slow
        return fast, slow

    def _cleared(self, middle: int, slow: int, timed: Results, at_slow: Results) -> list[SeriesKey]:
        """The cases whose slowdown is shown to come after the middle build."""
        cleared = [
            key
            for key, result in timed.items()
            if _is_no_slower(result) or _gap(result, at_slow[key]) > 0
        ]
        return cleared or list(self.compare(middle, slow, _ids(timed)).slower(timed))

    def _skip(self, kind: set[int], place: int, reason: str) -> None:
        kind.add(place)
        self.on_skip(place, reason)


def _ids(results: Results) -> list[str]:
    return [case_id for case_id, _ in results]


def _is_no_slower(result: CaseResult) -> bool:
    return result.verdict in (Verdict.SAME, Verdict.FASTER)


def _gap(lower: CaseResult, higher: CaseResult) -> float:
    """Between the two intervals, as a log ratio. It is negative if they overlap."""
    if lower.estimate and higher.estimate:
        return higher.estimate.log_low - lower.estimate.log_high
    return -math.inf


def _unexplained(at_ends: Results, last: Step) -> list[CaseResult]:
    at_step, margin = last.slower(), math.log1p(last.comparison.margin)
    return [
        result
        for key, result in at_ends.items()
        if key not in at_step or _gap(at_step[key], result) > margin
    ]
