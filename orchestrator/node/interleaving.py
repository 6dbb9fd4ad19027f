"""A case's arms, alive together on the same cores and timed in turn.

Whatever the machine does, it does to blocks of every arm within the same few milliseconds.
"""

import random
import time
from collections.abc import Sequence

from orchestrator.node.trial import Trial
from sweeps.harness.protocol import MOST_BLOCKS, MOST_CALLS_IN_BLOCK, MOST_STRETCH

# Calls this close in time share a block size, so that a block's fixed costs fall on both alike.
_ALIKE = 2


def interleave(trials: Sequence[Trial], min_time: float, order: random.Random) -> None:
    """Gives each arm one block in every cycle, so that their samples pair up by position."""
    running = [trial for trial in trials if not trial.failed]
    calls = _block_sizes(running) if min_time else dict.fromkeys(running, 1)
    timed = dict.fromkeys(running, 0.0)
    give_up = time.monotonic() + MOST_STRETCH * min_time * len(running)
    for _ in range(MOST_BLOCKS):
        order.shuffle(running)
        for trial in running:
            with trial.awake():
                trial.step("block", calls=calls[trial])
            timed[trial] += trial.row.pop("block_s", 0)
        running = [trial for trial in running if not trial.failed]
        if all(timed[trial] >= min_time for trial in running) or time.monotonic() > give_up:
            return


def _block_sizes(trials: Sequence[Trial]) -> dict[Trial, int]:
    """Blocks of about equal length, so that the arms reach `min_time` together."""
    call_s = {trial: trial.row["call_s"] for trial in trials}
    calls = {trial: trial.row["calls_per_block"] or 1 for trial in trials}
    if trials and max(call_s.values()) <= _ALIKE * min(call_s.values()):
        return dict.fromkeys(trials, max(calls.values()))
    longest = max((call_s[trial] * calls[trial] for trial in trials), default=0)
    return {t: min(max(1, round(longest / call_s[t])), MOST_CALLS_IN_BLOCK) for t in trials}
