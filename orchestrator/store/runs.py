"""A store is a folder of runs. This module owns the name of every file in it."""

import contextlib
import fcntl
import json
import secrets
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from orchestrator.case import Case
from orchestrator.errors import SweepError, UsageError
from orchestrator.store.files import atomic_write
from orchestrator.store.record import RunRecord
from orchestrator.store.schema import FORMAT_VERSION

_LOCK_ATTEMPTS = 20


def new_run_id(now: datetime) -> str:
    # The letter keeps readers from taking it for a number.
    return f"r{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.run_id = folder.name
        self.folder = folder
        self.record_path = folder / "run.json"
        self.journal_path = folder / "journal"
        self.dataset_path = folder / "trials.parquet"
        self.cancel_path = folder / ".cancel"
        self._cases_path = folder / "cases.jsonl"
        self._lock_path = folder / ".lock"

    def create(self) -> None:
        """Makes the folder, which readers take for a run once it has a record."""
        try:
            self.folder.mkdir(parents=True)
            self.journal_path.touch()
        except OSError as error:
            raise SweepError(
                f"Cannot write to the store {self.folder.parent}: {error.strerror}"
            ) from None

    def read_record(self) -> RunRecord:
        try:
            fields = json.loads(self.record_path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise SweepError(
                    f"Run {self.run_id} has format version {fields['format_version']}, and this "
                    f"sweep reads up to {FORMAT_VERSION}. Upgrade sweep."
                )
            return RunRecord.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise SweepError(f"{self.record_path} is damaged: it is not a run's record.") from None

    def write_record(self, record: RunRecord) -> None:
        with atomic_write(self.record_path) as file:
            file.write(record.model_dump_json(indent=2).encode() + b"\n")

    def read_cases(self) -> Iterator[Case]:
        with self._cases_path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    case_id, params_json, device, threads, tags = json.loads(line)
                except (ValueError, TypeError):
                    raise SweepError(f"{self._cases_path}:{number} is damaged.") from None
                yield Case(case_id, params_json, device, threads, tuple(tags))

    def write_cases(self, cases: Iterable[Case]) -> None:
        with atomic_write(self._cases_path) as file:
            for case in cases:
                fields = [case.case_id, case.params_json, case.device, case.threads, case.tags]
                file.write(json.dumps(fields).encode() + b"\n")

    def find_case(self, prefix: str) -> Case:
        matches = [case for case in self.read_cases() if case.case_id.startswith(prefix)]
        if len(matches) != 1:
            problem = f"{len(matches)} cases have" if matches else "No case has"
            raise UsageError(
                f"{problem} an id that starts with `{prefix}`. "
                f"`sweep show {self.run_id}` lists them."
            )
        return matches[0]

    def state(self) -> str:
        """`running`, `finished`, `cancelled` or `interrupted`."""
        with contextlib.suppress(FileNotFoundError), self._lock_path.open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return "running"
        if self.read_record().finished_at:
            return "finished"
        return "cancelled" if self.cancel_path.exists() else "interrupted"

    def remove_leftovers(self) -> None:
        """What an earlier writer's end left behind."""
        for path in (self.cancel_path, *self.folder.glob(".*.partial")):
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this process the run's one writer. The kernel frees the lock if it dies."""
        with self._lock_path.open("ab") as lock:
            for _ in range(_LOCK_ATTEMPTS):  # A reader holds it for a moment to see the state.
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            else:
                raise UsageError(f"Run {self.run_id} is still running in another process.")
            yield


class Store:
    def __init__(self, location: str | Path) -> None:
        if "://" in str(location):
            raise UsageError(f"The store must be a folder; {location} is not supported.")
        self.folder = Path(location).expanduser()

    def run(self, run_id: str) -> StoredRun:
        return StoredRun(self.folder / run_id)

    def runs(self) -> list[StoredRun]:
        """By id, and so from oldest to newest to within a second."""
        return [StoredRun(path.parent) for path in sorted(self.folder.glob("r*/run.json"))]

    def find(self, reference: str) -> StoredRun:
        """The run that an id, a unique prefix or `latest` names."""
        runs = self.runs()
        if not runs:
            raise UsageError(
                f"There are no runs in {self.folder}. "
                "Submit one, or name another store with --store."
            )
        if reference == "latest":
            second = runs[-1].run_id.rpartition("-")[0]
            newest = [run for run in runs if run.run_id.startswith(second)]
            return max(newest, key=lambda run: run.read_record().created_at)
        matches = [run for run in runs if run.run_id.startswith(reference)]
        if not matches:
            raise UsageError(
                f"There is no run `{reference}` in {self.folder}. `sweep runs` lists them."
            )
        if len(matches) > 1:
            examples = ", ".join(run.run_id for run in matches[-3:])
            raise UsageError(f"`{reference}` matches {len(matches)} runs, such as {examples}.")
        return matches[0]
