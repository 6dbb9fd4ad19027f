"""Keeps the recent log times of many series, and finds where each most likely changed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from orchestrator.history.detection.noise import (
    FIRST_GUESS,
    Floats,
    estimate_memory,
    estimate_noise,
    noise_about_two_levels,
    variance_of_mean,
)
from orchestrator.history.detection.tails import Tails

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

WINDOW = 40
_LEVEL_NIGHTS = 10
_ROUGHLY_KNOWN, _WELL_KNOWN = 8, 12  # degrees of freedom
# In standard deviations: how far a lone night stands out, and the most that it adds to the noise.
_SPIKE = 3.0
_JUMP = 4.0


class Split(NamedTuple):
    """Compares, for several series, the latest `nights` with the nights before them."""

    nights: Indices
    shift: Floats
    error: Floats
    freedom: Floats
    noise: Floats

    def p_values(self) -> Floats:
        p_values: Floats = 2 * special.stdtr(self.freedom, -np.abs(self.shift) / self.error)
        return p_values


class Levels:
    """Each array has a row for a series, and a column for a night on which it had a time.

    The latest is last. A night on which it had none takes no column.
    """

    def __init__(self, count: int, run_count: int) -> None:
        shape = (count, WINDOW)
        self.values = np.zeros(shape)  # with lone bad nights smoothed away
        self.runs = np.full(shape, -1)
        self.noise = np.full(shape, FIRST_GUESS)  # as it was known on that night
        self.freedom = np.ones(shape)
        self.length = np.zeros(count, np.intp)  # nights since the last change
        self.last_spike = np.zeros(count)  # how far the night before the latest stood out
        self.tails: dict[int, Tails] = {}  # by run
        self._raw_values = np.zeros(shape)
        self._residuals = np.full(shape, np.nan)  # clipped, for the noise
        self._scores = np.full(shape, np.nan)  # residuals in units of noise, for the tails
        self._memory = np.zeros(run_count)

    def level(self, rows: Indices) -> Floats:
        nights = np.clip(self.length[rows], 1, _LEVEL_NIGHTS)
        is_recent = np.arange(_LEVEL_NIGHTS, 0, -1) <= nights[:, None]
        level: Floats = (self.values[rows, -_LEVEL_NIGHTS:] * is_recent).sum(axis=1) / nights
        return level

    def usual_move(self, rows: Indices, values: Floats) -> float:
        """Returns the median distance of the series from their levels, without outliers."""
        moves = values - self.level(rows)
        median = np.median(moves)
        is_usual = np.abs(moves - median) < _SPIKE * self.noise[rows, -1]
        return float(np.median(moves[is_usual]) if is_usual.mean() > 0.5 else median)

    def add(self, rows: Indices, values: Floats, run: int) -> None:
        # The latest night may yet prove to be the start of a change.
        self.tails[run] = Tails(self._scores[:, :-1])
        noise, length = self.noise[rows, -1], self.length[rows]
        middle = np.median([self.values[rows, -2], self.values[rows, -1], values], axis=0)
        spike = np.where(self.runs[rows, -2] >= 0, np.abs(self.values[rows, -1] - middle), 0)
        is_spike = spike > _SPIKE * self.noise[rows, -2]  # The spike has raised the later noise.
        self.values[rows[is_spike], -1] = middle[is_spike]
        self.last_spike[rows] = spike

        residual = (values - self.level(rows)) / np.sqrt(1 + 1 / np.clip(length, 1, _LEVEL_NIGHTS))
        residual[length == 0] = np.nan
        # Against the noise before it, since a bad night would hide in an estimate that it raised.
        has_scale = self.freedom[rows, -1] >= _ROUGHLY_KNOWN
        _push(self._scores, rows, np.where(has_scale, residual / noise, np.nan))
        _push(self._residuals, rows, np.clip(residual, -_JUMP * noise, _JUMP * noise))
        noises, freedoms = estimate_noise(self._residuals)
        self._memory[run] = estimate_memory(self._residuals)
        _push(self.noise, rows, noises[rows])
        _push(self.freedom, rows, freedoms[rows])
        _push(self.values, rows, values)
        _push(self._raw_values, rows, values)
        _push(self.runs, rows, run)
        self.length[rows] = np.minimum(length + 1, WINDOW)

    def has_jumped(self, rows: Indices) -> Mask:
        """Says whether the latest night is far from the one before, as an outlier would be."""
        jump = np.abs(self.values[rows, -1] - self.values[rows, -2])
        has_jumped: Mask = jump > _JUMP * self.noise[rows, -2]
        return has_jumped

    def best_split(self, rows: Indices) -> Split:
        """Finds each series' likeliest change. Each needs two nights at its level."""
        length = self.length[rows, None]
        sums = self.values[rows, ::-1].cumsum(axis=1)
        total = np.take_along_axis(sums, length - 1, axis=1)
        after = np.arange(1, WINDOW + 1)
        spread = np.maximum(after * (length - after), 1)
        gain = (sums - after * (total / length)) ** 2 / spread * (after < length)
        gain[:, WINDOW - 2] = 0  # The oldest night may have been an odd one.
        return self.split(rows, np.where(self.has_jumped(rows), 1, gain.argmax(axis=1) + 1))

    def split(self, rows: Indices, nights: Indices, offsets: Floats | float = 0.0) -> Split:
        """Measures a shift against the noise before it, which the shift cannot have inflated."""
        length = self.length[rows]
        earlier = length - nights
        sums = (self.values[rows] + offsets)[:, ::-1].cumsum(axis=1)
        each = np.arange(len(rows))
        after, total = sums[each, nights - 1], sums[each, length - 1]
        shift = after / nights - (total - after) / earlier
        noise, freedom = self.noise[rows, -nights - 1], self.freedom[rows, -nights - 1]
        memory = self._memory[self.runs[rows, -nights - 1]]
        # Little was known before a change in a series' first nights, so the later ones must tell.
        is_early = (nights > 2) & (freedom < np.minimum(_WELL_KNOWN, length / 1.5))
        for index in np.flatnonzero(is_early & (np.abs(shift) > 1.5 * noise)).tolist():
            sides = np.split(self.values[rows[index], -length[index] :], [earlier[index]])
            residuals = np.concatenate([side - side.mean() for side in sides])[None]
            freedom[index] = length[index]
            noise[index] = noise_about_two_levels(residuals)
            memory[index] = estimate_memory(residuals)
        variance = variance_of_mean(nights, memory) + variance_of_mean(earlier, memory)
        return Split(nights, shift, noise * np.sqrt(variance), freedom, noise)

    def chance_of_bad_nights(self, row: int, nights: int, noise: float) -> float:
        """Returns the p-value of a split of two nights or more, under the tails before it."""
        values = self.values[row, -self.length[row] :]
        before, after = values[:-nights].mean(), values[-nights:].mean()
        raw = self._raw_values[row, -len(values) :]
        tails = self.tails[self.runs[row, 1 - nights]]
        ratio = tails.likelihood_ratio((raw - before) / noise, nights, (after - before) / noise)
        return float(special.chdtrc(1, ratio))

    def restart(self, row: int, nights: int) -> None:
        """Starts a new level at the latest `nights`, and stops counting them as noise."""
        self.length[row] = nights
        self._residuals[row, -nights:] = self._scores[row, -nights:] = np.nan
        self.noise[row, -nights:] = self.noise[row, -nights - 1]
        self.freedom[row, -nights:] = self.freedom[row, -nights - 1]


def _push(window: Floats | Indices, rows: Indices, latest: Floats | int) -> None:
    window[rows, :-1] = window[rows, 1:]
    window[rows, -1] = latest
