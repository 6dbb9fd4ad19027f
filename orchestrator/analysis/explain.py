"""Says in a line or two which params or layout features account for a change."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from orchestrator.analysis.features import Features
from orchestrator.analysis.regions import Mask, Region, RegionFinder
from orchestrator.model.comparison import Estimate, Verdict
from orchestrator.model.formatting import plural

_MAX_LINES = 2
_CHANGES = {Verdict.SLOWER: 1, Verdict.FASTER: -1}


@dataclass(frozen=True, slots=True)
class Observation:
    """One measured case: between two arms, two runs or two nights."""

    features: Features
    estimate: Estimate
    verdict: Verdict


def explain(observations: Sequence[Observation]) -> list[str]:
    """At most two lines, and none when the changed cases have nothing in common."""
    changes = [change for change in _CHANGES if any(o.verdict is change for o in observations)]
    if not changes:
        return []
    finder = RegionFinder([o.features for o in observations])
    found = [
        (rank, change, region)
        for change in changes
        for rank, region in enumerate(_find_regions(finder, observations, change))
    ]
    lines = []
    explained = np.zeros(len(observations), dtype=bool)
    for _, change, region in sorted(found, key=lambda entry: entry[0])[:_MAX_LINES]:
        inside = list(compress(observations, region.members & ~explained))
        if inside:
            explained |= region.members
            lines.append(
                f"{change} when {' and '.join(region.conditions)}: "
                f"{_mean_ratio(inside)} over {plural(len(inside), 'case')}"
            )
    if lines and not explained.all():
        lines[-1] += "; " + _describe_rest(list(compress(observations, ~explained)))
    return lines


def _find_regions(
    finder: RegionFinder, observations: Sequence[Observation], change: Verdict
) -> list[Region]:
    sign = _CHANGES[change]
    effect = np.array([sign * o.estimate.log_ratio for o in observations])
    at_most = np.array(
        [max(sign * o.estimate.log_low, sign * o.estimate.log_high) for o in observations]
    )
    changed = np.array([o.verdict is change for o in observations])
    same = np.array([o.verdict is Verdict.SAME for o in observations])
    # A noisy case that may well have changed like the others is evidence of nothing. Counting it
    # as unchanged would name the quiet cases, not the affected ones.
    unchanged = ~changed & (same | (at_most < np.median(effect[changed])))
    if regions := _cover(finder, changed, unchanged):
        return regions

    # Perhaps most cases changed a little, and one region a lot.
    cut = _widest_split(effect[changed])
    at_least = 2 * effect - at_most
    return _cover(finder, changed & (at_least > cut), at_most < cut)


def _cover(finder: RegionFinder, marked: Mask, unmarked: Mask) -> list[Region]:
    regions: list[Region] = []
    while len(regions) < _MAX_LINES and (region := finder.find(marked, unmarked)):
        regions.append(region)
        marked, unmarked = marked & ~region.members, unmarked & ~region.members
    return regions


def _widest_split(values: NDArray[np.float64]) -> float:
    """Midway between the means of the two groups that differ most (Otsu's method)."""
    if len(values) < 2:
        return math.inf
    totals = np.sort(values).cumsum()
    below = np.arange(1, len(values))
    above = len(values) - below
    low, high = totals[:-1] / below, (totals[-1] - totals[:-1]) / above
    best = np.argmax(below * above * (high - low) ** 2)
    return float(low[best] + high[best]) / 2


def _mean_ratio(observations: Sequence[Observation]) -> str:
    return f"{math.exp(np.mean([o.estimate.log_ratio for o in observations])):.3g}x"


def _describe_rest(rest: Sequence[Observation]) -> str:
    counts = Counter(o.verdict for o in rest).most_common()
    if len(counts) > 1:
        parts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts)
        return f"the other {len(rest):,} average {_mean_ratio(rest)} ({parts})"
    verdict = counts[0][0]
    subject = "the other one is" if len(rest) == 1 else f"the other {len(rest):,} are"
    if verdict is Verdict.SAME:
        return f"{subject} the same"
    return f"{subject} {verdict} ({_mean_ratio(rest)})"
