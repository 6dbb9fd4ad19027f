"""Decides which night is due, and starts it: once for `--once`, or for ever.

Whoever holds the nightly's lock decides, from the store alone.
"""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from orchestrator.model.errors import DamagedRecord, SweepError, UsageError
from orchestrator.nightly import clock
from orchestrator.nightly.digest import post_if_unsent
from orchestrator.nightly.file import Nightly, load_nightly
from orchestrator.nightly.nights import GRACE, Night, night_id_at
from orchestrator.nightly.runner import run_night
from orchestrator.store.backends.base import Locked

# Short, since a sleep knows nothing of a suspend or a change of the clock.
_LONGEST_SLEEP_S = 30
_AFTER_A_FAULT = timedelta(minutes=1)
RETRY_AFTER = timedelta(minutes=15)
_TIMER_SKEW = timedelta(seconds=10)  # A timer's clock may be ahead of ours.
_TICK = timedelta(seconds=1)
_RECENT = 8  # nights that are looked at for what they still owe
_LOCK_POLL_S = 2
_logger = logging.getLogger(__name__)


def run_once(nightly: Nightly, *, again: bool = False) -> Night:
    """Runs a night now, unless this call duplicates or retries one that did."""
    asked_at = clock.now()
    with _lock(nightly):
        chooser = _NightChooser(nightly, skew=_TIMER_SKEW)
        last = chooser.last
        if chooser.is_unclaimed and chooser.has_time:
            return chooser.begin(chooser.scheduled_night())
        if last and not again:
            has_waited = last.finished_at is not None and last.finished_at >= asked_at
            if chooser.can_resume(last) and not has_waited:
                return chooser.begin(last)
            # After an edit, or for another file of this name, that night's result is not ours.
            if (has_waited or chooser.is_repeat_of(last)) and nightly.has_sweeps_of(last):
                nightly.say(f"Night {last.night_id} has already run. --again runs another.")
                chooser.close_earlier()
                return last
        return chooser.begin(chooser.extra_night())


def run_what_is_due(nightly: Nightly, watching_since: datetime) -> Night | None:
    """Returns the night that it ran, resumed or found missed, if there was one."""
    with _lock(nightly):
        chooser = _NightChooser(nightly, watching_since)
        last = chooser.last
        if chooser.is_unclaimed and chooser.expected_from and chooser.due >= chooser.expected_from:
            return chooser.begin(chooser.scheduled_night())
        is_resting = last and last.finished_at and chooser.now < last.finished_at + RETRY_AFTER
        if last and chooser.can_resume(last) and not is_resting:
            return chooser.begin(last)
        return chooser.close_earlier()


def _lock(nightly: Nightly) -> contextlib.ExitStack:
    stack = contextlib.ExitStack()
    for attempt in itertools.count():
        with contextlib.suppress(Locked):
            stack.enter_context(nightly.nights.writing())
            break
        if not attempt:
            nightly.say(f"Waiting for another process that runs {nightly.file.name}.")
        clock.sleep(_LOCK_POLL_S)
    return stack


class _NightChooser:
    def __init__(
        self,
        nightly: Nightly,
        watching_since: datetime | None = None,
        skew: timedelta = timedelta(0),
    ) -> None:
        self._nightly = nightly
        self._schedule = nightly.schedule
        self.now = clock.now()
        self.due = self._schedule.latest_by(self.now + skew)
        self._next_due = self._schedule.next_after(self.due)
        # Later nights exist if the clock was set back.
        horizon = night_id_at(self.now + skew + _TICK * _RECENT, is_extra=True)
        self._ids = nightly.nights.ids()
        self._recent = list(self._read([each for each in self._ids if each <= horizon][-_RECENT:]))
        self.last = self._recent[-1] if self._recent else None
        self.is_unclaimed = not nightly.nights.has(night_id_at(self.due))
        self.has_time = self.now - self.due < self._next_due - self.now
        self.expected_from = watching_since
        if self.last:
            watched = max(watching_since or self.last.next_due_at, self.last.due_at + _TICK)
            self.expected_from = min(self.last.next_due_at, watched)

    def can_resume(self, night: Night) -> bool:
        return night.outcome in (None, "unfinished") and self.now < night.deadline

    def is_repeat_of(self, night: Night) -> bool:
        """Says whether the timer that began this night on time has fired again."""
        if night.night_id != night_id_at(self.due) or not night.finished_at:
            return False
        # Some timers fire in both passes of a repeated hour. This difference ignores the offset.
        by_the_wall = self._schedule.local(self.now) - self._schedule.local(self.due)
        is_soon = self.now < night.finished_at + GRACE or abs(by_the_wall) < GRACE
        return is_soon and night.started_at < night.due_at + GRACE

    def scheduled_night(self) -> Night:
        night = self._night(night_id_at(self.due), self.due, self._next_due)
        if not self.has_time:
            night.outcome = "missed"
        return night

    def extra_night(self) -> Night:
        time = max(self.now, self.due)
        while night_id_at(time, is_extra=True) in self._ids:
            time += _TICK
        period = self._next_due - self.due
        return self._night(night_id_at(time, is_extra=True), time, self.now + period)

    def begin(self, night: Night) -> Night:
        self.close_earlier(but=night)
        run_night(self._nightly, night)
        return night

    def close_earlier(self, but: Night | None = None) -> Night | None:
        """Reports nights that were left interrupted, and posts what could not be posted before."""
        closed = None
        for night in self._recent:
            if night is but:
                continue
            if night.outcome:
                post_if_unsent(self._nightly, night)
            else:
                night.deadline = min(night.deadline, self.now)
                run_night(self._nightly, closed := night)
        return closed

    def _night(self, night_id: str, due: datetime, deadline: datetime) -> Night:
        file = self._nightly.file
        return Night(
            nightly=file.name,
            night_id=night_id,
            schedule=file.schedule,
            timezone=file.timezone,
            due_at=due,
            started_at=self.now,
            deadline=min(deadline, self.now + file.time_budget) if file.time_budget else deadline,
            next_due_at=self._next_due,
            missed=self._schedule.missed(self.expected_from, due) if self.expected_from else None,
        )

    def _read(self, night_ids: list[str]) -> Iterator[Night]:
        for night_id in night_ids:
            try:
                yield self._nightly.nights.read(night_id)
            except DamagedRecord as error:
                _logger.warning("%s", error)
            except FileNotFoundError:  # Its writer died before the first record was whole.
                pass


class NightlyScheduler:
    def __init__(self, nightly: Nightly) -> None:
        self._nightly = nightly
        self._watching_since = clock.now()
        self._announced: datetime | None = None
        self._complaint = ""

    def nights(self) -> Iterator[Night]:
        """Yields each night as it ends. It raises only if the store fails on the first check."""
        is_first_look = True
        while True:
            looked_at, pause = clock.now(), RETRY_AFTER
            try:
                if night := run_what_is_due(self._nightly, self._watching_since):
                    yield night
            except (SweepError, OSError) as error:
                if is_first_look:
                    raise
                self._nightly.say(f"{error}\nTrying again in a minute.")
                pause = _AFTER_A_FAULT
            is_first_look = False
            self._wait(looked_at, clock.now() + pause)

    def _wait(self, looked_at: datetime, at_the_latest: datetime) -> None:
        while True:
            self._reread_file()
            schedule, now = self._nightly.schedule, clock.now()
            due = schedule.next_after(looked_at)
            if not looked_at <= now < min(due, at_the_latest):
                return
            if due != self._announced:
                self._nightly.say(f"The next night is due at {schedule.format(due)}.")
                self._announced = due
            clock.sleep(min((due - now).total_seconds(), _LONGEST_SLEEP_S))

    def _reread_file(self) -> None:
        old = self._nightly
        try:
            self._nightly, self._complaint = replace(old, file=load_nightly(old.path)), ""
        except UsageError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                old.say(f"{error}\nGoing on with the file as it last was.")
        if self._nightly.schedule != old.schedule:
            self._watching_since = clock.now()
