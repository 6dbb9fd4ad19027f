"""Seeded synthetic histories, and what the detector makes of them."""

import numpy as np

from orchestrator.history.detection.changes import find_changes

NOISE = 0.02


def normal(rng, shape):
    return rng.normal(0, NOISE, shape)


def heavy_tailed(rng, shape):
    """Student's t with 3 degrees of freedom, and a standard deviation of NOISE."""
    return rng.standard_t(3, shape) * NOISE / 3**0.5


def unequal(rng, logs):
    """Scales noise of NOISE to between 0.5% and 8%. Returns the logs and each series' noise."""
    noise = rng.permutation(np.geomspace(0.005, 0.08, len(logs)))
    return logs / NOISE * noise[:, None], noise


def clear_steps(noise, starts):
    """The planted series whose 10% step is at least four times their noise."""
    return [row for row in range(len(starts)) if 4 * noise[row] <= 0.1]


def share_in_time(hits, starts, rows):
    """The share of these planted changes that was found within two nights."""
    return np.mean([row in hits and hits[row].found - starts[row] < 2 for row in rows])


def detect(logs, *, new_builds=True):
    nights = logs.shape[1]
    return find_changes(
        1e-3 * np.exp(logs), is_new_build=[new_builds] * nights, margins=[0.02] * nights
    )


def plant(rng, logs, *, count, ratio=1.1, over=1, first=10, last=None):
    """Slows the first `count` series, each from a night of its own, and returns those nights."""
    nights = logs.shape[1]
    starts = rng.integers(first, last or nights - 1, count)
    progress = np.clip((np.arange(nights) - starts[:, None] + 1) / over, 0, 1)
    logs[:count] += np.log(ratio) * progress
    return starts


def score(findings, starts):
    """The first finding of each planted change, and every other finding."""
    hits, others = {}, []
    for each in findings:
        is_planted = each.series < len(starts) and each.found >= starts[each.series]
        if is_planted and each.estimate.ratio > 1 and each.series not in hits:
            hits[each.series] = each
        else:
            others.append(each)
    return hits, others
