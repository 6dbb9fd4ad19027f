"""What a trial's samples say, and whether to doubt it."""

import statistics
from collections.abc import Sequence

from orchestrator.node.messages import Row

_NOISY_SPREAD = 0.10
_UNSETTLED_DRIFT = 0.10
_LEAST_FOR_DRIFT = 6


def summarise_samples(samples: Sequence[float]) -> Row:
    """No sample is ever dropped: doubtful ones are flagged."""
    median = statistics.median(samples)
    row: Row = {"median_s": median, "min_s": min(samples), "iqr_s": None, "flags": []}
    if len(samples) > 1:
        lower, _, upper = statistics.quantiles(samples, n=4, method="inclusive")
        row["iqr_s"] = upper - lower
        if upper - lower > _NOISY_SPREAD * median:
            row["flags"].append("noisy")
    if len(samples) >= _LEAST_FOR_DRIFT:
        third = len(samples) // 3
        drift = statistics.median(samples[:third]) - statistics.median(samples[-third:])
        if abs(drift) > _UNSETTLED_DRIFT * median:
            row["flags"].append("unsettled")
    return row
