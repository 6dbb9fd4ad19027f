"""Lets a case's arms take turns without the agent, by passing a byte around a ring of pipes."""

import contextlib
import os
import select
from collections.abc import Callable

# After this an arm gives up waiting, and the agent finds out which one hangs.
_PATIENCE_MS = 1000


def take_turns(take: int, give: int, count: int, work: Callable[[], object]) -> None:
    """Does the work `count` times, or fewer if another arm stops. Closes both pipes."""
    poll = select.poll()
    poll.register(take, select.POLLIN)
    try:
        # The first and last laps are idle, so that no arm handles a message in another's turn.
        for lap in range(count + 2):
            if not (poll.poll(_PATIENCE_MS) and os.read(take, 1)):
                return
            if 0 < lap <= count:
                work()
            with contextlib.suppress(BrokenPipeError):
                os.write(give, b".")
    finally:
        os.close(take)
        os.close(give)
