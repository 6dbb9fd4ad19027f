"""Whether a change looks like a step or like a ramp."""

import numpy as np

from orchestrator.history.detection.noise import Floats

_SHORTEST_RAMP = 4


def fit_ramp(values: Floats, step_nights: int) -> tuple[float, int]:
    """How much less squared error the best final ramp leaves than the step, and its nights."""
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


def share_of_rise(count: int, step_nights: int, ramp_nights: int) -> float:
    """How much of a ramp's whole rise shows as the difference between the two sides of a step."""
    heights = np.maximum(1 - np.arange(count) / ramp_nights, 0)
    return float(heights[:step_nights].mean() - heights[step_nights:].mean())
