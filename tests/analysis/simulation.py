"""Sweeps with known true ratios, run through the real stopping rule and the real verdicts."""

import math
from dataclasses import dataclass

import numpy as np

from orchestrator.analysis.stopping import StoppingRule
from orchestrator.node.quiet_blocks import find_quiet_blocks
from tests.analysis.datasets import ARMS, compare, trial

ROUNDS, MAX_ROUNDS, MARGIN = 6, 36, 0.02


def _gaussian(rng, shape):
    return rng.normal(size=shape)


def _heavy_tails(rng, shape):
    return rng.standard_t(3, shape) / math.sqrt(3)


def _two_peaks(rng, shape):
    """Each arm's process lands in a slow mode a quarter of the time."""
    modes = rng.binomial(1, 0.25, shape) - rng.binomial(1, 0.25, shape)
    return (modes + rng.normal(0, 0.2, shape)) / math.sqrt(2 * 0.25 * 0.75 + 0.2**2)


def _shared(rng, shape):
    """Half of the variance is common to the cases of a round."""
    return (_heavy_tails(rng, shape) + _heavy_tails(rng, (1, shape[1]))) / math.sqrt(2)


# Each has a variance of 1.
NOISES = {
    "Gaussian": _gaussian,
    "heavy tails": _heavy_tails,
    "two peaks": _two_peaks,
    "shared in a round": _shared,
    "interrupted blocks": _heavy_tails,  # `interrupted_blocks` adds more within a round.
}


def mixed_spreads(case_count):
    """Every other case is as steady as an FFT; the rest spread 2 to 8%, like small adds."""
    spreads = np.full(case_count, 0.01)
    spreads[1::2] = np.geomspace(0.02, 0.08, case_count // 2)
    return spreads


def interrupted_blocks(rng, ratio):
    """Each arm's row. They share the core's state, and unseen interruptions hit either."""
    state = np.repeat(rng.choice([1, 1.6], 10), 10)
    interruptions = 1 + (rng.random((2, 100)) < 0.02) * rng.pareto(1.5, (2, 100)) * 3
    both = state * interruptions * np.exp(rng.normal(0, 0.02, (2, 100))) * [[1], [ratio]]
    common = {"probes": state.tolist(), "waits_s": [0] * 100, "calls_per_block": 1}
    for samples in both.tolist():
        _, columns = find_quiet_blocks({"samples_s": samples, **common})
        yield {"pairing": "interleaved", "samples_s": samples, **columns}


def run_sweep(log_ratios, has_blocks=False):
    """The rows that a scheduler would store, given each case's log ratio in every round."""
    rule = StoppingRule(ROUNDS, MAX_ROUNDS, MARGIN, len(log_ratios))
    shuffler = np.random.default_rng(0)
    blocks = np.random.default_rng(abs(hash(log_ratios.sum())))
    ratios = np.exp(log_ratios).tolist()
    rows, running, index = [], list(range(len(ratios))), 0
    while running:
        undecided = []
        for case in shuffler.permutation(running).tolist():
            times = 1.0, ratios[case][index]
            finished = [
                trial(str(case), arm, index, time, pairing="sequential")
                for arm, time in zip(ARMS, times, strict=True)
            ]
            if has_blocks:
                for row, new in zip(finished, interrupted_blocks(blocks, times[1]), strict=True):
                    row |= new
            rows += finished
            if rule.record(str(case), finished):
                undecided.append(case)
        running, index = undecided, index + 1
    return rows


@dataclass(frozen=True)
class Figures:
    """Means over the sweeps. `power` and `median_estimate` are NaN where nothing changed."""

    false_verdicts: float
    false_discovery_rate: float
    coverage: float
    mean_coverage: float
    power: float
    median_estimate: float
    median_error: float
    trial_share: float
    stopped_but_inconclusive: float


def simulate(noise, true_ratios, spreads, sweeps, seed=0):
    rng = np.random.default_rng(seed)
    true_ratios = np.asarray(true_ratios)
    figures = []
    for _ in range(sweeps):
        scatter = spreads[:, None] * NOISES[noise](rng, (len(spreads), MAX_ROUNDS))
        rows = run_sweep(np.log(true_ratios)[:, None] + scatter, noise == "interrupted blocks")
        figures.append(_score(compare(rows).arms[0], true_ratios))
    return Figures(*np.mean(figures, axis=0).tolist())


def _score(arm, truth):
    results = sorted(arm.results, key=lambda result: int(result.case.case_id))
    verdicts = np.array([result.verdict for result in results])
    ratios = np.array([result.estimate.ratio for result in results])
    low, high = np.array([result.estimate.interval for result in results]).T
    rounds = np.array([result.rounds for result in results])
    changed = truth > 1
    false = ((verdicts == "slower") & ~changed) | (verdicts == "faster")
    mean = arm.means[0].estimate
    return (
        false.sum(),
        false.sum() / max(np.isin(verdicts, ["slower", "faster"]).sum(), 1),
        np.mean((low <= truth) & (truth <= high)),
        mean.log_low <= np.log(truth).mean() <= mean.log_high,
        np.mean(verdicts[changed] == "slower") if changed.any() else math.nan,
        np.median(ratios[changed]) if changed.any() else math.nan,
        np.median(abs(ratios / truth - 1)),
        rounds.mean() / MAX_ROUNDS,
        np.sum((verdicts == "inconclusive") & (rounds < MAX_ROUNDS)),
    )
