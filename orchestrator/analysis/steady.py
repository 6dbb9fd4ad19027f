"""Decides which of a run's trials saw an undisturbed core. Their times give `steady_s`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.grouped import Array, Grouped

STEADY_COLUMNS = ["hardware", "arm", "probe_ratio", "quiet_s", "quiet_share"]
# Arms may have different builds of Python, whose probes do not compare.
_PLACE = ["hardware", "arm"]
_BEST_SHARE = 0.05  # Not the very best trial, which may be a misreading.
_QUIET = 1.05  # times the best probes

Limits = dict[tuple[str, str], float]


def probe_limits(trials: pa.Table) -> Limits:
    """Returns the highest probe that counts as quiet in this run, by hardware and arm."""
    probed = trials.select([*_PLACE, "probe_ratio"]).drop_null()
    groups = probed.group_by(_PLACE, use_threads=False).aggregate([("probe_ratio", "list")])
    return {
        (hardware.as_py(), arm.as_py()): _QUIET
        * pc.quantile(ratios.values, _BEST_SHARE, interpolation="lower")[0].as_py()
        for hardware, arm, ratios in zip(
            *groups.select([*_PLACE, "probe_ratio_list"]).columns, strict=True
        )
    }


def with_steady_times(trials: pa.Table, limits: Limits | None = None) -> pa.Table:
    """Adds `steady_s`: a trial's `quiet_s` if its core was really quiet, and otherwise null.

    Give `limits` if the table is only part of a run.
    """
    is_quiet = pa.repeat(False, len(trials))
    for (hardware, arm), limit in (probe_limits(trials) if limits is None else limits).items():
        is_here = pc.and_(pc.equal(trials["hardware"], hardware), pc.equal(trials["arm"], arm))
        is_quiet = pc.or_kleene(
            is_quiet, pc.and_(is_here, pc.less_equal(trials["probe_ratio"], limit))
        )
    return trials.append_column("steady_s", pc.if_else(is_quiet, trials["quiet_s"], None))


def has_enough_quiet_rounds(quiet_rounds: Array, rounds: Array) -> Array:
    """Marks the steady times that may be compared. It takes two rounds to know their noise."""
    has_enough: Array = quiet_rounds >= np.minimum(2, rounds)
    return has_enough


def steady_times(rows: Grouped, steady_s: Array, quiet_share: Array) -> Array:
    """Returns each case's steady time: the mean over all of its quiet blocks, or else NaN."""
    quiet = rows.having(steady_s > 0)
    with np.errstate(invalid="ignore"):
        times: Array = quiet.of(steady_s * quiet_share).sum() / quiet.of(quiet_share).sum()
    return times
