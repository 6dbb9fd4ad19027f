"""One run in a store. This module owns the name of each of its files."""

import contextlib
import gzip
import hashlib
import io
import json
import operator
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO

from orchestrator.model.case import Case
from orchestrator.model.errors import Damaged, DamagedRecord, UsageError
from orchestrator.model.sources import Sources
from orchestrator.store import snapshot
from orchestrator.store.backends.base import Locked, Storage
from orchestrator.store.checksums import seal, unseal
from orchestrator.store.damage import SPARE, UNREADABLE, Files, FoundDamage
from orchestrator.store.dataset_file import DatasetFile
from orchestrator.store.fast_json import from_json, to_json
from orchestrator.store.journal import Journal
from orchestrator.store.record import RunRecord, read_versioned
from orchestrator.store.record_copy import copy_of_record

RECORD = "run.json"
CASES = "cases.jsonl.gz"
JOURNAL = "journal"
DATASET = "trials.parquet"
SNAPSHOT = "snapshot.zip"
IMPORTS = "imports.json"
ARTIFACTS = "artifacts"  # a folder, in which a file's name is its SHA-256
LOCK = ".lock"
CANCEL = ".cancel"
REMOVED = ".removed"
NO_COPY = (
    f"It has no intact copy. Correct it by hand, or delete the run's folder. The run's rows are "
    f"the lines of `{JOURNAL}` there, each a checksum and then JSON."
)
_DISAGREEMENT = f"{RECORD} and {DATASET}"  # Reading the record alone does not settle it.
_PARSED_AT_ONCE = 2**16  # bytes of cases, which is quicker than a line at a time
_case_fields = operator.itemgetter("case_id", "params", "device", "threads", "tags")


def _cases_in(file: BinaryIO) -> Iterator[Case]:
    with file, io.BufferedReader(gzip.open(file)) as lines:
        while some := lines.readlines(_PARSED_AT_ONCE):
            for fields in from_json(b"[%s]" % b",".join(some)):
                case_id, params_json, device, threads, tags = _case_fields(fields)
                yield Case(case_id, params_json, device, threads, tuple(tags))


class StoredRun:
    def __init__(self, storage: Storage, run_id: str, found: FoundDamage | None = None) -> None:
        self.storage = storage
        self.run_id = run_id
        self.files = Files(storage, run_id, found)
        self.journal = Journal(storage, self._name(JOURNAL))
        self.dataset_location = storage.describe(self._name(DATASET))
        way_out = self.resume_to("builds it again from the journal")
        self.dataset = DatasetFile(self.files, DATASET, way_out)
        self._copies: dict[str | None, RunRecord | None] = {}  # by the checksum of their dataset

    @property
    def damage(self) -> list[str]:
        """What has been found so far, each with its way out."""
        return list(self.files.found.messages.values())

    @property
    def has_damaged_record(self) -> bool:
        """Says whether `read_record` has had to use a copy."""
        return bool({RECORD, _DISAGREEMENT} & self.files.found.messages.keys())

    def resume_to(self, effect: str) -> str:
        return f"`{self.storage.command('resume', self.run_id)}` {effect}."

    def exists(self) -> bool:
        """A folder becomes a run when it gets its record, and stays one if that is lost."""
        if self.storage.exists(self._name(RECORD)):
            return True
        if self.storage.exists(self._name(REMOVED)):
            return False
        if self.storage.exists(self.files.spare(CASES)):  # which is written before the record
            return self.storage.exists(self.files.spare(RECORD))
        return self.has_dataset() or any(self.journal.read())

    def read_record(self) -> RunRecord:
        """Reads the record, or else a copy of it with a warning."""
        return self.cross_checked(self.read_record_quickly())

    def read_record_quickly(self) -> RunRecord:
        """Is for listings: it opens no dataset unless the record is unreadable."""
        try:
            record = self.files.read_either(RECORD, self._record_in, self.resume_to("restores it"))
        except UNREADABLE as error:
            if isinstance(error, FileNotFoundError) and not self.exists():
                raise
            record = self._record_from_dataset(error)
        if record.repaired_at != (found := self.files.found).repaired_at:
            found.repaired_at = record.repaired_at
            found.messages = {file: text for file, text in found.messages.items() if file == RECORD}
        return record

    def cross_checked(self, record: RunRecord) -> RunRecord:
        """Corrects the spec and the counts of a record without a checksum, from its dataset."""
        if record.had_checksum or not record.finished_at:
            return record
        if record.sha256 not in self._copies:
            self._copies[record.sha256] = self._differing_copy(record)
        if (copy := self._copies[record.sha256]) is None:
            return record
        cause = ValueError(f"its spec or its counts are not those in {DATASET}")
        way_out = f"Those are used. {self.resume_to('restores them')}"
        self.files.warn_that(_DISAGREEMENT, self.files.message(RECORD, cause, way_out))
        return record.model_copy(update={"spec": copy.spec, "tally": copy.tally})

    def write_record(self, record: RunRecord) -> None:
        self.files.put_twice(RECORD, record.encode())

    def read_cases(self) -> Iterator[Case]:
        """Raises Damaged before the first case, unless a bad line is in an intact gzip file."""
        way_out = self.resume_to("restores it")
        try:
            yield from _cases_in(self.files.read_either(CASES, self._open_cases, way_out))
        except UNREADABLE as error:
            raise self.files.damaged(CASES, error, way_out) from None

    def write_cases(self, cases: Iterable[Case]) -> None:
        with self.storage.write(self._name(CASES)) as file:
            with (
                gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed,
                io.BufferedWriter(packed) as lines,
            ):
                lines.writelines(to_json(case.to_json()) + b"\n" for case in cases)
            file.seek(0)
            with self.storage.write(self.files.spare(CASES)) as spare:
                shutil.copyfileobj(file, spare)

    def restore_from_spares(self) -> list[str]:
        """Returns the files that it replaced."""
        readers: dict[str, Callable[[str], object]] = {
            RECORD: self._record_in,
            CASES: lambda name: sum(1 for _ in _cases_in(self._open_cases(name))),
            IMPORTS: self._imports_in,
        }
        return [file for file, read in readers.items() if self.files.restore(file, read)]

    def has_dataset(self) -> bool:
        return self.storage.exists(self._name(DATASET))

    def write_dataset(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return self.storage.write(self._name(DATASET))

    def remove_dataset(self) -> None:
        self.storage.remove(self._name(DATASET))

    def write_artifact(self, sha256: str, content: bytes) -> None:
        self.storage.put(self._name(f"{ARTIFACTS}/{sha256}"), content)

    def read_artifact(self, sha256: str) -> bytes:
        """Returns the file that a row's `artifacts` column has this checksum for."""
        file = f"{ARTIFACTS}/{sha256}"
        try:
            content = self.storage.read(self._name(file))
            if hashlib.sha256(content).hexdigest() != sha256:
                raise ValueError("its checksum is not its name")
        except UNREADABLE as error:
            way_out = "No time depends on it. Restore it from a backup, or measure the case again."
            raise self.files.damaged(file, error, way_out) from None
        return content

    def write_sources(self, sources: Sources) -> None:
        # The store may be in the repository, which must not take a copy of itself for new work.
        self.storage.put(self._name(".gitignore"), b"*\n")
        with self.storage.write(self._name(SNAPSHOT)) as file:
            snapshot.write_sources(sources, file)

    def read_sources(self) -> Sources:
        way_out = "The run's rows can still be read. To run its code, restore that file from a "
        way_out += "backup, or submit a new run."
        try:
            with self.storage.fetch(self._name(SNAPSHOT)) as file:
                return snapshot.read_sources(file)
        except FileNotFoundError:
            raise UsageError(
                f"{self.files.describe(SNAPSHOT)} has the run's code, and is not there. "
                f"`sweep serve` does not publish it, so name the store itself. {way_out}"
            ) from None
        except UNREADABLE as error:
            raise self.files.damaged(SNAPSHOT, error, way_out) from None

    def write_imports(self, imports: Mapping[str, Sequence[str]]) -> None:
        self.files.put_twice(IMPORTS, seal(json.dumps(imports).encode()))

    def read_imports(self) -> dict[str, list[str]]:
        """Returns each imported file's digest and the node that first had it, by its path."""
        try:
            return self.files.read_either(IMPORTS, self._imports_in, self.resume_to("restores it"))
        except FileNotFoundError:
            return {}
        except UNREADABLE as error:
            way_out = "Delete it to go on without knowing whether imported modules have changed."
            raise self.files.damaged(IMPORTS, error, way_out) from None

    def is_running(self) -> bool:
        return self.storage.is_locked(self._name(LOCK))

    def state(self, record: RunRecord | None = None) -> str:
        """`running`, `finished`, `cancelled` or `interrupted`. A record at hand saves a read."""
        if record and record.finished_at:
            return "finished"
        if self.is_running():
            return "running"
        if self.read_record_quickly().finished_at:
            return "finished"
        return "cancelled" if self.is_cancelled() else "interrupted"

    def cancel(self) -> None:
        """Asks the writer to stop."""
        self.storage.put(self._name(CANCEL), b"")

    def is_cancelled(self) -> bool:
        return self.storage.exists(self._name(CANCEL))

    def forget_cancel(self) -> None:
        self.storage.remove(self._name(CANCEL))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this process the run's one writer."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.storage.lock(self._name(LOCK)))
            except Locked:
                raise UsageError(
                    f"Run {self.run_id} is still running in another process."
                ) from None
            yield

    def remove(self) -> None:
        with self.writing():
            # First, so that no reader takes what is left for a run that has lost its record.
            self.storage.put(self._name(REMOVED), b"")
            for file in (SPARE, RECORD, DATASET, JOURNAL):
                self.storage.remove(self._name(file))
        self.storage.remove(self.run_id)

    def _record_in(self, name: str) -> RunRecord:
        record = read_versioned(self.storage, name, RunRecord)
        if not record.had_checksum and record.run_id != self.run_id:
            raise ValueError(f"its `run_id` is {record.run_id}, which is not its folder's name")
        return record

    def _record_from_dataset(self, cause: BaseException) -> RunRecord:
        try:
            with self.storage.fetch(self._name(DATASET)) as file:
                record = copy_of_record(file, self.run_id, is_whole=True)
        except (Damaged, *UNREADABLE):
            raise DamagedRecord(self.files.damaged(RECORD, cause, NO_COPY)) from None
        way_out = f"Its copy in {DATASET} is used. {self.resume_to('restores it')}"
        self.files.warn(RECORD, cause, way_out)
        self._copies[record.sha256] = None
        return record

    def _differing_copy(self, record: RunRecord) -> RunRecord | None:
        with contextlib.suppress(Damaged, *UNREADABLE):  # Whoever reads its rows will say so.
            with self.dataset.open_in_parts(record) as file:
                copy = copy_of_record(file, self.run_id)
            # As text, since the order of the arms matters.
            if (json.dumps(copy.spec), copy.tally) != (json.dumps(record.spec), record.tally):
                self.dataset.check(record)
                return copy
        return None

    def _open_cases(self, name: str) -> BinaryIO:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(self.storage.fetch(name))
            with gzip.open(file) as lines:
                lines.seek(0, os.SEEK_END)  # That checks gzip's CRC and length.
            if not file.tell():
                raise EOFError("it is empty")
            file.seek(0)
            stack.pop_all()
        return file

    def _imports_in(self, name: str) -> dict[str, list[str]]:
        imports, _ = unseal(self.storage.read(name))
        if not all(isinstance(each, list) and len(each) == 2 for each in imports.values()):
            raise ValueError("it is not a list of modules")
        return imports

    def _name(self, file: str) -> str:
        return self.files.name(file)
