"""Finds out whether a call starts slowly, which steady samples from a short trial cannot show."""

import statistics
import time
from collections.abc import Callable, Sequence

from sweeps.harness.disturbance import Watch

_SETTLED = 1.08  # times the quickest block
_SLOWER = 1.05
_SAME_PROBE = 0.95
_MOST_STRETCH = 8


def settle(watch: Watch, seconds: float, clock: Callable[[], float] = time.perf_counter) -> float:
    """Runs blocks for `seconds`, and for longer if they have only just got quicker.

    Returns how long they took to reach their speed.
    """
    start, until, settled = clock(), seconds, 0.0
    began: list[float] = []
    while clock() - start < until <= _MOST_STRETCH * seconds:
        while (elapsed := clock() - start) < until:
            began.append(elapsed)
            watch.block()
        count = count_slow_blocks(watch.samples, watch.probes)
        settled = began[count] if count else 0.0
        if settled > 0.8 * until:
            until *= 2
    return settled


def count_slow_blocks(samples: Sequence[float], probes: Sequence[float]) -> int:
    """Counts the slow blocks at the start, unless a busier core accounts for them."""
    limit = _SETTLED * min(samples)
    count = next(index for index, sample in enumerate(samples) if sample <= limit)
    early = count // 2 + 1
    quietest = _SAME_PROBE * min(probes[:early])
    later = [
        s for s, probe in zip(samples[count:], probes[count:], strict=True) if probe >= quietest
    ]
    return count if later and min(samples[:early]) > _SLOWER * statistics.median(later) else 0
