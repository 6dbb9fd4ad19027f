"""From rounds to a ratio, an interval and a verdict.

Everything is in log ratios, new over baseline, so that swapping the arms only flips a sign.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from orchestrator.model.comparison import Estimate, Verdict
from orchestrator.model.row import Row

# Both the false-discovery rate and the share of intervals that may miss.
ERROR_RATE = 0.05
_LOOK_GROWTH = 1.6
_ROUNDS_PER_TRIM = 10
_LEAST_HIDDEN, _HIDDEN_RISK = math.log(1.05), 0.03


def plan_looks(rounds: int, max_rounds: int) -> tuple[int, ...]:
    """The counts of rounds at which a case may stop: 6, 9, 15, 23 and 36 by default."""
    last = max(rounds, max_rounds)
    first = min(max(rounds, 2), last)
    count = 1 + math.ceil(math.log(last / first, _LOOK_GROWTH))
    return tuple(sorted({round(look) for look in np.geomspace(first, last, count).tolist()}))


def is_timed(row: Row) -> bool:
    return bool(row["status"] == "ok" and (row["median_s"] or 0) > 0)


def round_log_ratios(baseline: Row, new: Row) -> tuple[float, float]:
    """Returns one round's log ratio by its median pair of blocks, and by the arms' mean times.

    Blocks timed side by side share their noise, which cancels.
    """
    if baseline["pairing"] == new["pairing"] == "interleaved":
        before, after = np.asarray(baseline["samples_s"]), np.asarray(new["samples_s"])
        if len(before) == len(after) > 0 and min(before.min(), after.min()) > 0:
            median = float(np.median(np.log(after) - np.log(before)))
            old, now = baseline.get("quiet_s"), new.get("quiet_s")
            return median, math.log(now) - math.log(old) if old and now else median
    log_ratio = math.log(new["median_s"]) - math.log(baseline["median_s"])
    return log_ratio, log_ratio


def choose_log_ratios(medians: Sequence[float], means: Sequence[float]) -> Sequence[float]:
    """Returns the medians, which are far steadier, unless they hide slow calls of one arm.

    The machine's interruptions fall on either arm by chance. A call's own do so in every round.
    """
    hidden = estimate_mean([mean - median for median, mean in zip(medians, means, strict=True)])
    is_real = abs(hidden.log_ratio) > _LEAST_HIDDEN and hidden.p_value < _HIDDEN_RISK
    return means if is_real else medians


def estimate_paired(log_ratios: Sequence[float], look_count: int) -> Estimate:
    """A t-test on the 10% trimmed mean (Tukey and McLaughlin), paying for every planned look.

    scipy's masked-array version of this is too slow to call for each case of a large sweep.
    """
    ordered = sorted(log_ratios)
    trim = len(ordered) // _ROUNDS_PER_TRIM
    kept = ordered[trim : len(ordered) - trim]
    center = math.fsum(kept) / len(kept)
    if len(kept) < 2:
        return Estimate(center)
    winsorized = [kept[0]] * trim + kept + [kept[-1]] * trim
    variance = _sum_of_squares(winsorized) / (len(kept) * (len(kept) - 1))
    return student(center, variance, len(kept) - 1, look_count)


def estimate_mean(log_ratios: Sequence[float]) -> Estimate:
    count = len(log_ratios)
    center = math.fsum(log_ratios) / count
    if count < 2:
        return Estimate(center)
    return student(center, _variance_of_mean(log_ratios), count - 1)


def estimate_unpaired(baseline: Sequence[float], new: Sequence[float]) -> Estimate:
    """Welch's test on the log times of two sets of rounds."""
    center = math.fsum(new) / len(new) - math.fsum(baseline) / len(baseline)
    if min(len(baseline), len(new)) < 2:
        return Estimate(center)
    before, after = _variance_of_mean(baseline), _variance_of_mean(new)
    scale = before**2 / (len(baseline) - 1) + after**2 / (len(new) - 1)
    return student(center, before + after, (before + after) ** 2 / scale if scale else 1)


def judge(estimate: Estimate, *, significant: bool, margin: float) -> Verdict:
    log_margin = math.log1p(margin)
    if significant and abs(estimate.log_ratio) > log_margin:
        return Verdict.SLOWER if estimate.log_ratio > 0 else Verdict.FASTER
    if -log_margin <= estimate.log_low and estimate.log_high <= log_margin:
        return Verdict.SAME
    return Verdict.INCONCLUSIVE


def student(center: float, variance: float, freedom: float, look_count: int = 1) -> Estimate:
    """Returns the t interval and p-value, with the error rate shared among the looks."""
    if variance == 0:
        return Estimate(center, center, center, 0.0 if center else 1.0)
    error = math.sqrt(variance)
    reach = -error * float(special.stdtrit(freedom, ERROR_RATE / 2 / look_count))
    p_value = 2 * look_count * float(special.stdtr(freedom, -abs(center) / error))
    return Estimate(center, center - reach, center + reach, min(p_value, 1.0))


def _variance_of_mean(values: Sequence[float]) -> float:
    return _sum_of_squares(values) / (len(values) * (len(values) - 1))


def _sum_of_squares(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum((value - mean) ** 2 for value in values)
