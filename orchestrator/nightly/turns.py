"""Which night is owed now. Whoever holds the nightly's lock decides, from the store alone."""

import contextlib
import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from orchestrator.model.errors import DamagedRecord
from orchestrator.nightly import clock
from orchestrator.nightly.conducting import carry_out
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import GRACE, Night, night_id_at
from orchestrator.nightly.webhook import post_if_owed
from orchestrator.store.backends.base import Locked

RETRY_AFTER = timedelta(minutes=15)
_TIMER_SKEW = timedelta(seconds=10)  # A timer's clock may be ahead of ours.
_TICK = timedelta(seconds=1)
_RECENT = 8  # nights that are looked at for what they still owe
_LOCK_POLL_S = 2
_logger = logging.getLogger(__name__)


def run_once(nightly: Nightly, *, again: bool = False) -> Night:
    """Runs a night now, unless this call is the twin or the retry of one that did."""
    asked_at = clock.now()
    with _lock(nightly):
        turn = _Turn(nightly, skew=_TIMER_SKEW)
        last = turn.last
        if turn.is_unclaimed and turn.has_time:
            return turn.begin(turn.scheduled_night())
        if last and not again:
            has_waited = last.finished_at is not None and last.finished_at >= asked_at
            if turn.can_resume(last) and not has_waited:
                return turn.begin(last)
            # After an edit, or for another file of this name, that night's result is not ours.
            if (has_waited or turn.is_repeat_of(last)) and nightly.has_sweeps_of(last):
                nightly.say(f"Night {last.night_id} has already run. --again runs another.")
                turn.tidy()
                return last
        return turn.begin(turn.extra_night())


def run_what_is_due(nightly: Nightly, watching_since: datetime) -> Night | None:
    """One look by a scheduler. Returns the night that it ran, resumed or found missed."""
    with _lock(nightly):
        turn = _Turn(nightly, watching_since)
        last = turn.last
        if turn.is_unclaimed and turn.expected_from and turn.due >= turn.expected_from:
            return turn.begin(turn.scheduled_night())
        is_resting = last and last.finished_at and turn.now < last.finished_at + RETRY_AFTER
        if last and turn.can_resume(last) and not is_resting:
            return turn.begin(last)
        return turn.tidy()


@contextlib.contextmanager
def _lock(nightly: Nightly) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        is_first_try = True
        while True:
            try:
                stack.enter_context(nightly.nights.writing())
                break
            except Locked:
                if is_first_try:
                    nightly.say(f"Waiting for another process that runs {nightly.file.name}.")
                    is_first_try = False
                clock.sleep(_LOCK_POLL_S)
        yield


class _Turn:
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
        """Whether the timer that began this night on time has fired again."""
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
        self.tidy(but=night)
        carry_out(self._nightly, night)
        return night

    def tidy(self, but: Night | None = None) -> Night | None:
        """Reports nights that were left interrupted, and posts what could not be posted before."""
        closed = None
        for night in self._recent:
            if night is but:
                continue
            if night.outcome:
                post_if_owed(self._nightly, night)
            else:
                night.deadline = min(night.deadline, self.now)
                carry_out(self._nightly, closed := night)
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
