"""Tells the time, and when a cron schedule is due.

It uses the wall clock, which unlike the monotonic one goes on while the machine is suspended.
"""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from orchestrator.nightly.nights import Missed

_TICK = timedelta(microseconds=1)
_LOOK_EVERY_S = 1


class OutOfTime(BaseException):
    """The night's deadline has passed. Like an interrupt, `except Exception` misses it."""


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


@dataclass(frozen=True)
class Cron:
    """Takes and returns times in UTC, where no hour is skipped or repeated."""

    expression: str
    timezone: str

    def times_after(self, time: datetime) -> Iterator[datetime]:
        for local in CronSim(self.expression, self.local(time)):
            # From within a repeated hour, cronsim also gives the times of its first pass.
            if (due := local.astimezone(UTC)) > time:
                yield (time := due)

    def next_after(self, time: datetime) -> datetime:
        return next(self.times_after(time))

    def latest_by(self, time: datetime) -> datetime:
        # Going backwards is only right to within a change of the clocks.
        start = self.local(time - timedelta(hours=3))
        due = next(CronSim(self.expression, start, reverse=True)).astimezone(UTC)
        return max([due, *takewhile(lambda later: later <= time, self.times_after(due))])

    def missed(self, since: datetime, before: datetime) -> Missed | None:
        times = list(takewhile(lambda due: due < before, self.times_after(since - _TICK)))
        return Missed(count=len(times), first=times[0], last=times[-1]) if times else None

    def local(self, time: datetime) -> datetime:
        return time.astimezone(ZoneInfo(self.timezone))

    def format(self, time: datetime) -> str:
        return f"{self.local(time):%Y-%m-%d %H:%M %Z}"
