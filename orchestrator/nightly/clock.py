"""The wall clock. Unlike the monotonic one, it goes on while the machine is suspended."""

import contextlib
import signal
import time
from collections.abc import Iterator
from datetime import UTC, datetime

_LOOK_EVERY_S = 1


class OutOfTime(BaseException):
    """Not an Exception, so that it passes through the work as an interrupt does."""


def now() -> datetime:
    return datetime.now(UTC)


def sleep(seconds: float) -> None:
    time.sleep(seconds)


@contextlib.contextmanager
def until(deadline: datetime) -> Iterator[None]:
    """Raises OutOfTime in whatever still runs then, such as the wait for a build that hangs."""

    def look(*_: object) -> None:
        if now() >= deadline:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise OutOfTime

    if now() >= deadline:
        raise OutOfTime
    handler = signal.signal(signal.SIGALRM, look)
    timer = signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_S, _LOOK_EVERY_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
