"""Finds a call whose cost comes in regular bursts, such as a flush on every tenth call.

A short block would hold a burst only now and then, and the median block would hide it.
"""

import random
import time
from collections.abc import Callable, Sequence

_SPIKE = 1.5  # times the slower of its neighbours
_LEAST_BURSTS = 3
_MOST_CALLS = 600


def time_single_calls(time_call: Callable[[], float], seconds: float) -> list[float]:
    """Pauses at random between calls, so that the kernel's tick does not look regular too."""
    chance, times = random.Random(0), [time_call()]
    end = time.perf_counter() + seconds
    while (now := time.perf_counter()) < end and len(times) < _MOST_CALLS:
        resume = now + chance.random() ** 3 * times[0]
        while time.perf_counter() < resume:
            pass
        times.append(time_call())
    return times


def find_period(times: Sequence[float]) -> int:
    """Returns the number of calls from one burst to the next, or 1 if there are none."""
    inner = range(1, len(times) - 1)
    spikes = {i for i in inner if times[i] > _SPIKE * max(times[i - 1], times[i + 1])}
    for period in range(2, len(inner) // _LEAST_BURSTS + 1):
        for first in spikes.intersection(range(1, period + 1)):
            if spikes.issuperset(inner[first - 1 :: period]):
                return period
    return 1
