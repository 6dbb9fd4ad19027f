"""Keeps a store's files on S3, or on a server that is compatible with it.

S3 cannot append, so a log is a folder of numbered pieces. A piece whose name ends in `.all` holds
everything up to it, which is how a log is replaced in one step.
"""

import contextlib
import errno
import io
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from orchestrator.model.errors import SweepError, UsageError
from orchestrator.store.backends.base import REQUESTS_AT_ONCE, Storage, in_parallel
from orchestrator.store.backends.bucket import ATTEMPTS, Bucket
from orchestrator.store.backends.files import temporary_copy
from orchestrator.store.backends.s3_lock import S3Lock, is_held

_WHOLE = ".all"
_COPY_BYTES = 8 * 2**20


class S3Storage(Storage):
    request_every_s = 2.0

    def __init__(self, uri: str) -> None:
        super().__init__(uri)
        bucket, _, prefix = uri.partition("://")[2].partition("/")
        if not bucket or "?" in uri or "@" in bucket:
            raise UsageError(
                "Write an S3 store as s3://bucket/folder. Keys and the endpoint come from AWS's "
                "usual settings, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
            )
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._bucket = Bucket(bucket, self._prefix)
        self._locks: dict[str, S3Lock] = {}  # by the folder that each guards
        self._last_piece: dict[str, int] = {}

    def names(self, folder: str = "") -> list[str]:
        inside = f"{self._prefix}{folder}/" if folder else self._prefix
        keys = self._bucket.list(inside, recursive=False)
        # A console marks a folder with an empty object of the folder's own name.
        return sorted({key.removeprefix(inside).rstrip("/") for key in keys} - {""})

    def exists(self, name: str) -> bool:
        return self._bucket.exists(self._prefix + name)

    def read(self, name: str) -> bytes:
        # In one request, since a record may be replaced between two.
        if (version := self._bucket.get(self._prefix + name)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", self.describe(name))
        return version.content

    def open(self, name: str) -> BinaryIO:
        return self._bucket.open(self._prefix + name)

    def fetch(self, name: str) -> BinaryIO:
        with self.open(name) as source, temporary_copy() as copy:
            shutil.copyfileobj(source, copy, _COPY_BYTES)
        return copy

    @contextlib.contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            self._confirm_lock(name)
            self._bucket.upload(self._prefix + name, file)

    def put(self, name: str, data: bytes) -> None:
        """Replaces only the version that it saw under the lock, in case this process freezes."""
        for _ in range(ATTEMPTS):
            seen = self._bucket.get(self._prefix + name)
            self._confirm_lock(name)
            if self._bucket.put_if(self._prefix + name, data, seen.etag if seen else None):
                return
        raise SweepError(f"Another process keeps writing {self.describe(name)}.")

    def remove(self, name: str) -> None:
        self._confirm_lock(name)
        top = self._prefix + name
        keys = list(self._bucket.list(f"{top}/", recursive=True))
        in_parallel(self._bucket.delete, [*(key for key in keys if not key.endswith("/")), top])
        # Some servers, such as SeaweedFS, keep a folder that has been emptied.
        folders = {
            key[: at + 1] for key in keys for at in range(len(top), len(key)) if key[at] == "/"
        }
        for folder in sorted(folders, reverse=True):
            self._bucket.delete(folder)

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        folder = posixpath.dirname(name)
        self._locks[folder] = S3Lock(self._bucket, self._prefix + name)
        try:
            yield
        finally:
            self._locks.pop(folder).release()

    def is_locked(self, name: str) -> bool:
        return is_held(self._bucket.get(self._prefix + name))

    def require_conditional_puts(self, name: str) -> None:
        """Tries to overwrite a spare file in ways that the server must refuse."""
        if any(self._bucket.put_if(self._prefix + name, b"", etag) for etag in (None, '"0"')):
            raise SweepError(
                f"The server of {self.location} ignores If-Match or If-None-Match on a put, "
                "so it cannot keep two drivers from writing one run."
            )

    def append_to_log(self, name: str, *lines: bytes) -> None:
        self._confirm_lock(name)
        piece = self._next_piece(name)
        if not self._bucket.put_if(self._prefix + piece, b"".join(lines), None):
            raise SweepError(f"Another process has written {self.describe(piece)}.")

    def fetch_log(self, name: str) -> BinaryIO:
        if not (pieces := self.names(name)):
            raise FileNotFoundError(errno.ENOENT, "No such object", self.describe(name))
        first = max((at for at, piece in enumerate(pieces) if piece.endswith(_WHOLE)), default=0)
        try:
            with temporary_copy() as copy:
                for start in range(first, len(pieces), REQUESTS_AT_ONCE):
                    some = [f"{name}/{piece}" for piece in pieces[start : start + REQUESTS_AT_ONCE]]
                    for piece in in_parallel(self._fetch_piece, some):
                        with piece:
                            shutil.copyfileobj(piece, copy)
        except FileNotFoundError:  # The log was replaced meanwhile.
            return self.fetch_log(name)
        return copy

    @contextlib.contextmanager
    def write_log(self, name: str) -> Iterator[BinaryIO]:
        replaced = self.names(name)
        self._last_piece[name] = int(replaced[-1].removesuffix(_WHOLE)) if replaced else 0
        with self.write(self._next_piece(name) + _WHOLE) as file:
            yield file
        in_parallel(self._bucket.delete, (f"{self._prefix}{name}/{p}" for p in replaced))

    def _fetch_piece(self, name: str) -> BinaryIO:
        return self.fetch(name) if name.endswith(_WHOLE) else io.BytesIO(self.read(name))

    def _next_piece(self, log: str) -> str:
        self._last_piece[log] += 1
        return f"{log}/{self._last_piece[log]:09}"

    def _confirm_lock(self, name: str) -> None:
        for folder, lock in self._locks.items():
            if name.startswith(f"{folder}/"):
                lock.confirm()
