"""Learns how often a night lies far from its level, and weighs a change against such nights.

Noise is taken to be a scale mixture of normals, which covers normal noise, heavy tails and rare
bad nights alike. The series share its shape. Distances are in units of each series' own noise.
"""

import math
from functools import cached_property

import numpy as np
from scipy import special

from orchestrator.history.detection.noise import Floats

_SCALES = 2.0 ** np.array([-1, -0.5, 0, 0.5, 1, 2, 3, 4, 5, 6])
# As if twenty nights had shown normal noise, and with no scale ruled out.
_PRIOR = 20.0 * (_SCALES == 1) + 1e-3
_FIT_ROUNDS = 50
# Bins are even in log(1 + distance), so they are narrow where most nights are.
_BINS, _BIN_WIDTH = 64, 0.08
_EDGES = np.expm1(np.arange(_BINS + 1) * _BIN_WIDTH)
_BIN_CHANCES = -2 * np.diff(special.ndtr(-_EDGES / _SCALES[:, None]), axis=1)
_DISTANCES = np.expm1(np.linspace(0, _BINS * _BIN_WIDTH, 256))
_DENSITIES = np.exp(-0.5 * (_DISTANCES / _SCALES[:, None]) ** 2) / _SCALES[:, None]
_MOST_NIGHTS = 0.98
_NORMAL_REACH = float(special.ndtri((1 + _MOST_NIGHTS) / 2))
HEAVIEST = 2.25
_LEAST_STEP = 4.5  # in standard errors of its shorter side, under normal noise
# Where a level is sought, in shares of the shift. Both 0 and 1 are among them.
_LEVELS = np.linspace(-0.25, 1.75, 41)


class Tails:
    """The shape of the noise, as it was known on one night."""

    def __init__(self, residuals: Floats) -> None:
        bins = np.log1p(np.abs(residuals[np.isfinite(residuals)])) / _BIN_WIDTH
        self._counts = np.bincount(np.minimum(bins, _BINS - 1).astype(np.intp), minlength=_BINS)

    @cached_property
    def heaviness(self) -> float:
        """The variance that the far nights suggest: 1 for normal noise, more for heavy tails."""
        total = int(self._counts.sum())
        # It errs low, so that one bad night among a few does not set it.
        rank = _MOST_NIGHTS * total - math.sqrt((1 - _MOST_NIGHTS) * total) - 1
        if rank <= 0:
            return 1.0
        reach = float(np.interp(rank, self._counts.cumsum(), _EDGES[1:]))
        return min(max((reach / _NORMAL_REACH) ** 2, 1.0), HEAVIEST)

    def likelihood_ratio(self, values: Floats, nights: int, shift: float) -> float:
        """Returns twice the log likelihood ratio of a step in the last `nights` to no step.

        The values are near 0 before the step, and near `shift` after it.
        """
        levels = shift * _LEVELS
        fits = np.interp(np.abs(values[:, None] - levels), _DISTANCES, self._log_density)
        before, after = fits[:-nights].sum(axis=0), fits[-nights:].sum(axis=0)
        # A few bad nights most often look like a small step, so that must last longer.
        least = _LEAST_STEP * self.heaviness / math.sqrt(min(nights, len(values) - nights))
        is_step = np.abs(levels[:, None] - levels) >= least
        best = (before[:, None] + after).max(where=is_step, initial=-np.inf)
        return max(2 * float(best - (before + after).max()), 0.0)

    @cached_property
    def _log_density(self) -> Floats:
        """Fits the weights of the scales by expectation-maximisation."""
        weights = 1 / (1 + np.log2(_SCALES) ** 2) ** 2
        for _ in range(_FIT_ROUNDS):
            weights = weights * (_BIN_CHANCES @ (self._counts / (weights @ _BIN_CHANCES))) + _PRIOR
        log_density: Floats = np.log(weights @ _DENSITIES)
        return log_density
