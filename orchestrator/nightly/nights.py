"""Reads and writes the records of nights. Only this module names their files."""

import re
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from orchestrator.model.errors import ExitCode
from orchestrator.model.events import Tally
from orchestrator.store.backends.base import Storage
from orchestrator.store.record import read_versioned
from orchestrator.store.schema import FORMAT_VERSION

FOLDER = "nights"
RECORD = "night.json"
DIGEST = "digest.md"
LOCK = ".lock"
NIGHTLY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
NIGHT_ID = re.compile(r"n\d{8}-\d{6}(-extra)?")
# How long after its time a night may begin, and still be on time.
GRACE = timedelta(minutes=15)

# Only `passed` is green.
Outcome = Literal["passed", "suspected", "failed", "empty", "regressed", "unfinished", "missed"]
# `broken` could not start. `skipped` could not start or measured nothing, and is optional.
SweepState = Literal["waiting", "passed", "skipped", "failed", "broken", "unfinished"]


def night_id_at(time: datetime, *, is_extra: bool = False) -> str:
    return f"n{time.astimezone(UTC):%Y%m%d-%H%M%S}{'-extra' if is_extra else ''}"


class Failure(BaseModel):
    """A case that failed, or was skipped though it is not optional."""

    case_id: str
    case: str  # as people read it
    hardware: str | None
    status: str
    message: str


class SweepResult(BaseModel):
    spec: str  # as the nightly file names it
    name: str
    state: SweepState = "waiting"
    run_id: str | None = None
    message: str = ""  # why it is skipped, broken or unfinished
    tally: Tally = Tally()
    required_skips: int = 0  # of `tally.skipped`, those that are not optional
    failures: list[Failure] = []  # the first few
    # Series whose change was found on this night:
    regressions: int = 0
    suspected: int = 0
    improvements: int = 0
    changes_markdown: str = ""  # as the digest has them
    notes: list[str] = []


class Missed(BaseModel):
    """Scheduled nights in a row that never began."""

    count: int
    first: AwareDatetime
    last: AwareDatetime


class Night(BaseModel):
    format_version: int = FORMAT_VERSION
    nightly: str
    night_id: str
    schedule: str
    timezone: str
    due_at: AwareDatetime  # For an extra night, when it was asked for.
    started_at: AwareDatetime
    deadline: AwareDatetime
    next_due_at: AwareDatetime
    finished_at: AwareDatetime | None = None
    outcome: Outcome | None = None  # Set with `finished_at`, once the digest is whole.
    labels: dict[str, str] = {}
    sweeps: list[SweepResult] = []
    missed: Missed | None = None  # since the night before
    notes: list[str] = []
    posted_at: AwareDatetime | None = None
    post_error: str | None = None  # Set while the digest is still to be posted.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def is_overdue(self, now: datetime) -> bool:
        """Says whether the next night should have begun by now."""
        return now > self.next_due_at + GRACE

    def exit_code(self, *, fail_on_regression: bool) -> ExitCode:
        states = {sweep.state for sweep in self.sweeps}
        if self.outcome in (None, "unfinished", "missed") or self.post_error:
            return ExitCode.NOT_FINISHED
        if fail_on_regression and self.outcome == "regressed":
            return ExitCode.REGRESSION
        if self.outcome == "empty":
            return ExitCode.USAGE
        return ExitCode.CASE_FAILED if states & {"failed", "broken"} else ExitCode.DONE


def nightly_names(storage: Storage) -> list[str]:
    return list(filter(NIGHTLY_NAME.fullmatch, storage.names(FOLDER)))


class Nights:
    """The nights of one nightly file. What is missing raises FileNotFoundError."""

    def __init__(self, storage: Storage, nightly: str) -> None:
        self.storage = storage
        self.nightly = nightly

    def ids(self) -> list[str]:
        """Lists the nights from oldest to newest."""
        return list(filter(NIGHT_ID.fullmatch, self.storage.names(self._name())))

    def has(self, night_id: str) -> bool:
        """Says whether the night has a record. A folder without one is not a night yet."""
        return self.storage.exists(self._name(night_id, RECORD))

    def read(self, night_id: str) -> Night:
        return read_versioned(self.storage, self._name(night_id, RECORD), Night, "night")

    def latest(self) -> Night | None:
        return next(map(self.read, filter(self.has, reversed(self.ids()))), None)

    def state(self, night: Night) -> str:
        """Returns the night's outcome, or else `running` or `interrupted`."""
        if night.outcome:
            return night.outcome
        if self.storage.is_locked(self._name(LOCK)):
            return "running"
        return self.read(night.night_id).outcome or "interrupted"

    def read_digest(self, night_id: str) -> str:
        """Returns the digest, which exists once the night has an outcome."""
        return self.storage.read(self._name(night_id, DIGEST)).decode(errors="replace")

    def write(self, night: Night) -> None:
        content = night.model_dump_json(indent=2).encode() + b"\n"
        self.storage.put(self._name(night.night_id, RECORD), content)

    def write_digest(self, night_id: str, digest: str) -> None:
        self.storage.put(self._name(night_id, DIGEST), digest.encode())

    def writing(self) -> AbstractContextManager[None]:
        """Takes the lock that lets one night run at a time. Raises Locked."""
        return self.storage.lock(self._name(LOCK))

    def _name(self, *parts: str) -> str:
        return "/".join([FOLDER, self.nightly, *parts])
