"""Picks out the blocks that a trial timed while its core was at its quietest.

Whether that was really quiet takes the whole run to tell. See `analysis/steady.py`.
"""

import statistics
from collections.abc import Sequence

from orchestrator.model.row import Reply, Row

_SAME_PROBE = 1.04
_MOST_WAITING = 0.02  # as a share of the block
_TOO_SLOW_FOR_A_SIBLING = 2.5
_BLOCKS_TO_CALL_ONE_CHANCE = 30


def find_quiet_blocks(reply: Reply) -> tuple[list[float] | None, Row]:
    """Returns their samples, and the columns about them. A binary has no probes, and gives None."""
    if "probes" not in reply:
        return None, {}
    calls = reply["calls_per_block"] or 1
    waits = [wait / calls for wait in reply["waits_s"]]
    blocks = list(zip(reply["samples_s"], reply["probes"], waits, strict=True))
    unbroken = [(sample, probe) for sample, probe, wait in blocks if wait <= _MOST_WAITING * sample]
    if not unbroken:
        return [], {"quiet_share": 0.0}
    level = sorted(probe for _, probe in unbroken)[len(unbroken) // 20]
    quiet = [sample for sample, probe in unbroken if probe <= _SAME_PROBE * level]
    mean = _mean_time(quiet, [sample - wait for sample, _, wait in blocks])
    return quiet, {"quiet_s": mean, "quiet_share": len(quiet) / len(blocks), "probe_ratio": level}


def _mean_time(quiet: Sequence[float], running: Sequence[float]) -> float:
    """Returns the quiet blocks' mean, with the call's own slow blocks as often as they occur.

    `running` has every block's time without its wait. A long block is seldom quiet, so the quiet
    ones alone would have too few of them.
    """
    limit = _TOO_SLOW_FOR_A_SIBLING * statistics.median_low(quiet)
    usual = statistics.fmean(each for each in quiet if each <= limit)
    slow = [each for each in running if each > limit]
    if not slow or (len(slow) == 1 and len(running) >= _BLOCKS_TO_CALL_ONE_CHANCE):
        return usual
    quiet_slow = [each for each in quiet if each > limit] or [statistics.median_low(slow)]
    return usual + (statistics.fmean(quiet_slow) - usual) * len(slow) / len(running)
