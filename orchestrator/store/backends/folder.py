"""Keeps a store's files in a folder."""

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from orchestrator.model.errors import SweepError
from orchestrator.store.backends.base import Locked, Storage
from orchestrator.store.backends.files import PARTIAL_FILES, atomic_write

_LOCK_ATTEMPTS = 20
_LOG_BUFFER_BYTES = 2**18  # With the usual 4 KiB, each line of a journal takes a system call.


class FolderStorage(Storage):
    is_local = True

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder))
        self.folder = folder

    def names(self, folder: str = "") -> list[str]:
        try:
            return sorted(path.name for path in (self.folder / folder).iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def exists(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def open(self, name: str) -> BinaryIO:
        try:
            return (self.folder / name).open("rb")
        except (NotADirectoryError, IsADirectoryError) as error:
            raise FileNotFoundError(error.errno, error.strerror, error.filename) from None

    def fetch(self, name: str) -> BinaryIO:
        return self.open(name)

    def write(self, name: str) -> contextlib.AbstractContextManager[BinaryIO]:
        return atomic_write(self._ready_to_write(name))

    def remove(self, name: str) -> None:
        if (path := self.folder / name).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Takes a file lock, which the kernel frees if its holder dies."""
        path = self._ready_to_write(name)
        with path.open("ab") as lock:
            for _ in range(_LOCK_ATTEMPTS):  # `is_locked` holds it for a moment.
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            else:
                raise Locked
            for partial in path.parent.glob(PARTIAL_FILES):  # of a writer that was killed
                partial.unlink(missing_ok=True)
            yield

    def is_locked(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError), self.open(name) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def append_to_log(self, name: str, *lines: bytes) -> None:
        try:
            with (self.folder / name).open("ab", _LOG_BUFFER_BYTES) as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise SweepError(f"Cannot write {self.describe(name)}: {error.strerror}") from None

    def _ready_to_write(self, name: str) -> Path:
        path = self.folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SweepError(f"Cannot write to the store {self.folder}: {error.strerror}") from None
        return path
