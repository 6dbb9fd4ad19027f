"""Picks out the blocks that a trial timed while its core was at its quietest.

Whether that was really quiet takes the whole run to tell. See `analysis/steady.py`.
"""

import statistics

from orchestrator.model.row import Reply, Row

_SAME_PROBE = 1.04
_MOST_WAITING = 0.02  # as a share of the block


def find_quiet_blocks(reply: Reply) -> tuple[list[float] | None, Row]:
    """Returns their samples, and the columns about them. A binary has no probes, and gives None."""
    if "probes" not in reply:
        return None, {}
    calls = reply["calls_per_block"] or 1
    blocks = zip(reply["samples_s"], reply["probes"], reply["waits_s"], strict=True)
    unbroken = [(s, probe) for s, probe, wait in blocks if wait <= _MOST_WAITING * s * calls]
    if not unbroken:
        return [], {"quiet_share": 0.0}
    level = sorted(probe for _, probe in unbroken)[len(unbroken) // 20]
    quiet = [sample for sample, probe in unbroken if probe <= _SAME_PROBE * level]
    share = len(quiet) / len(reply["samples_s"])
    # The mean, so that a call's own slow moments count.
    return quiet, {"quiet_s": statistics.fmean(quiet), "quiet_share": share, "probe_ratio": level}
