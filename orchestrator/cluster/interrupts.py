"""Turns Ctrl-C, SIGTERM and a closed terminal into KeyboardInterrupt, and keeps Ray off them."""

import contextlib
import signal
import time
from collections.abc import Iterator

_TIME_TO_CLEAN_UP_S = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def handle_interrupts() -> None:
    raised_at = float("-inf")

    def interrupt(*_: object) -> None:
        nonlocal raised_at
        # An impatient second press would otherwise cut the clean-up short.
        if time.monotonic() - raised_at > _TIME_TO_CLEAN_UP_S:
            raised_at = time.monotonic()
            raise KeyboardInterrupt

    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, interrupt)


@contextlib.contextmanager
def handlers_kept(*, defer: bool) -> Iterator[None]:
    """Puts our handlers back afterwards. With `defer`, a signal waits until then."""
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    deferred: list[int] = []
    for number in _SIGNALS if defer else ():
        signal.signal(number, lambda arrived, _: deferred.append(arrived))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if deferred:
        signal.raise_signal(deferred[0])
