"""Keeping the schedule."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from orchestrator.model.errors import SweepError, UsageError
from orchestrator.nightly import clock
from orchestrator.nightly.file import load_nightly
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night
from orchestrator.nightly.turns import RETRY_AFTER, run_what_is_due

# Short, since a sleep knows nothing of a suspend or a change of the clock.
_LONGEST_SLEEP_S = 30
_AFTER_A_FAULT = timedelta(minutes=1)


class NightlyScheduler:
    def __init__(self, nightly: Nightly) -> None:
        self._nightly = nightly
        self._watching_since = clock.now()
        self._announced: datetime | None = None
        self._complaint = ""

    def nights(self) -> Iterator[Night]:
        """Each night as it ends, for ever. Only a store that fails at the first look ends it."""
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
