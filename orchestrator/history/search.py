"""Searches series for changes in their steady times, or in their medians where those are lacking.

A steady time is never set against a median, so the first runs that have one raise no alarm.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from orchestrator.history.detection.changes import Detection, find_changes
from orchestrator.history.model import Series

_RUNS_TO_SWITCH = 3  # It takes about this many steady times to tell a change from noise.


def search(
    series: Sequence[Series], is_new_build: Sequence[bool], margins: Sequence[float]
) -> list[Detection]:
    medians = np.array([each.medians for each in series])
    steadies = np.array([each.steadies for each in series])
    by_median, by_steady = (
        find_changes(seconds, is_new_build=is_new_build, margins=margins)
        for seconds in (medians, steadies)
    )
    usable = [each for each in by_median if _needs_medians(each, steadies[each.series])]
    # Both may find one change. The first to do so reports it, and on a tie the steady times do.
    kept: dict[tuple[int, bool], list[tuple[Detection, bool]]] = {}
    both = [*((each, True) for each in by_steady), *((each, False) for each in usable)]
    for each, is_steady in sorted(both, key=lambda pair: pair[0].found):
        alike = kept.setdefault((each.series, each.estimate.log_ratio > 0), [])
        if not any(kind != is_steady and each.before < other.found for other, kind in alike):
            alike.append((each, is_steady))
    return [each for alike in kept.values() for each, _ in alike]


def _needs_medians(detection: Detection, steadies: NDArray[np.float64]) -> bool:
    """Says whether the steady times are too few to find this change, and do not deny it."""
    sides = steadies[: detection.began], steadies[detection.began : detection.found + 1]
    before, after = (side[np.isfinite(side)] for side in sides)
    if not (len(before) and len(after)):
        return True
    share_shown = np.log(np.median(after) / before[-1]) / detection.estimate.log_ratio
    return len(before) < _RUNS_TO_SWITCH and bool(share_shown > 0.5)
