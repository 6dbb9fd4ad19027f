"""Estimates how much each series moves from night to night when nothing has changed."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

# Every series starts as if two nights had shown 2% of noise, so a few that agree prove little.
FIRST_GUESS = 0.02
_GUESS_NIGHTS = 2
_MOST_BORROWED = 50
_NORMAL_SERIES = 20  # the weight of a first guess that noise is normal
_LEAST_VARIANCE = 1e-8
_LONGEST_MEMORY = 0.8


def estimate_noise(residuals: Floats) -> tuple[Floats, Floats]:
    """Returns each series' standard deviation, and its degrees of freedom.

    A series borrows from the others as far as their noise is alike (Smyth's moderated variance).
    """
    is_known = np.isfinite(residuals)
    squares, nights = np.where(is_known, residuals, 0) ** 2, is_known.sum(axis=1)
    variances = np.maximum(squares.sum(axis=1) / np.maximum(nights, 1), _LEAST_VARIANCE)
    counts = nights * _freedom_per_night(squares, nights)
    usual, weight = _usual_variance(variances[nights > 0], counts[nights > 0])
    # One noisy series among many quiet ones must not be taken for quiet.
    spread = 2 / (9 * np.maximum(counts, 1))  # of the cube root of a variance (Wilson-Hilferty)
    is_noisier = variances > usual * (1 - spread + 3 * np.sqrt(spread)) ** 3
    borrowed = np.where(is_noisier, 0, weight)
    freedom = counts + borrowed + _GUESS_NIGHTS
    total = counts * variances + borrowed * usual + _GUESS_NIGHTS * FIRST_GUESS**2
    return np.sqrt(total / freedom), freedom


def noise_about_two_levels(residuals: Floats) -> float:
    """Returns the noise around a step. The prior's two nights offset the two fitted levels."""
    return math.sqrt(((residuals**2).sum() + _GUESS_NIGHTS * FIRST_GUESS**2) / residuals.size)


def estimate_memory(residuals: Floats) -> float:
    """Estimates the lag-1 autocorrelation, erring high. It uses signs, to ignore outliers."""
    products = residuals[:, 1:] * residuals[:, :-1]
    alike, unlike = int((products > 0).sum()), int((products < 0).sum())
    pairs = max(alike + unlike, 1)
    excess = (alike - unlike) / pairs + 1.5 / math.sqrt(pairs)
    return min(math.sin(math.pi / 2 * min(max(excess, 0), 1)), _LONGEST_MEMORY)


def variance_of_mean(nights: NDArray[np.intp], memory: Floats) -> Floats:
    """Returns the variance of a mean of correlated nights, relative to one night's."""
    ends = 2 * memory * (1 - memory**nights) / (nights * (1 - memory) ** 2)
    variance: Floats = ((1 + memory) / (1 - memory) - ends) / nights
    return variance


def _freedom_per_night(squares: Floats, nights: NDArray[np.intp]) -> float:
    """Returns what a night tells of a variance: 1 for normal noise, and less with heavy tails.

    Otherwise heavy tails would make equal series look unequal. It matches a gamma distribution to
    how unevenly the nights share each series' sum of squares, which its scale does not affect.
    """
    totals = squares.sum(axis=1)
    is_usable = (nights > 1) & (totals > _LEAST_VARIANCE)
    unevenness = (squares**2).sum(axis=1)[is_usable] / totals[is_usable] ** 2
    evens = 2 * (1 - unevenness).sum() + _NORMAL_SERIES
    odds = (nights[is_usable] * unevenness - 1).sum() + _NORMAL_SERIES
    return min(float(evens / odds), 1.0)


def _usual_variance(variances: Floats, counts: Floats) -> tuple[float, float]:
    """Returns the typical variance, and its weight in nights."""
    if len(counts) < 3:
        return 0.0, 0.0
    distinct, which = np.unique(counts, return_inverse=True)
    halves = distinct / 2
    logs = np.log(variances) + (np.log(halves) - special.digamma(halves))[which]
    # What the series differ by, beyond what so few nights would show of equal ones.
    excess = max(logs.var(ddof=1) - special.polygamma(1, halves)[which].mean(), 1e-3)
    weight = min(1 + 2 / excess, len(counts) / 3, _MOST_BORROWED)
    half = max(weight, 2) / 2
    return float(np.exp(logs.mean() + special.digamma(half)) / half), float(weight)
