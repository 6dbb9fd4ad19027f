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
from typing import BinaryIO, cast

from pyarrow import fs

from orchestrator.model.errors import SweepError, UsageError
from orchestrator.store.backends.base import REQUESTS_AT_ONCE, Storage, in_parallel
from orchestrator.store.backends.bucket import ATTEMPTS, CONNECT_TIMEOUT_S, Bucket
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
        self._bucket = Bucket(bucket)
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        endpoint = self._bucket.endpoint
        self._files = fs.S3FileSystem(
            region=self._bucket.region,
            endpoint_override=None if endpoint.endswith(".amazonaws.com") else endpoint,
            connect_timeout=CONNECT_TIMEOUT_S,
            request_timeout=60,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=ATTEMPTS),
        )
        self._locks: dict[str, S3Lock] = {}  # by the folder that each guards
        self._last_piece: dict[str, int] = {}

    def names(self, folder: str = "") -> list[str]:
        return sorted(entry.base_name for entry in self._list(folder, recursive=False))

    def exists(self, name: str) -> bool:
        with self._explained(name):
            return bool(self._files.get_file_info(self._path(name)).is_file)

    def read(self, name: str) -> bytes:
        # In one request, since a record may be replaced between two.
        if (version := self._bucket.get(self._prefix + name)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", self.describe(name))
        return version.content

    def open(self, name: str) -> BinaryIO:
        with self._explained(name):
            return cast("BinaryIO", self._files.open_input_file(self._path(name)))

    def fetch(self, name: str) -> BinaryIO:
        with self.open(name) as source, self._explained(name), temporary_copy() as copy:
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
        entries = self._list(name, recursive=True)
        inside = [entry.path.partition("/")[2] for entry in entries if entry.is_file]
        in_parallel(self._bucket.delete, [*inside, self._prefix + name])
        if entries:  # Some servers, such as SeaweedFS, keep a folder that has been emptied.
            folders = [entry.path for entry in entries if not entry.is_file]
            for folder in sorted([*folders, self._path(name)], reverse=True):
                self._bucket.delete(f"{folder.partition('/')[2]}/")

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

    def append_to_log(self, name: str, data: bytes) -> None:
        self._confirm_lock(name)
        piece = self._next_piece(name)
        if not self._bucket.put_if(self._prefix + piece, data, None):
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

    def _list(self, folder: str, *, recursive: bool) -> list[fs.FileInfo]:
        wanted = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive)
        with self._explained(folder):
            return list(self._files.get_file_info(wanted))

    def _path(self, name: str) -> str:
        return f"{self._bucket.name}/{self._prefix}{name}".rstrip("/")

    @contextlib.contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object", self.describe(name)) from None
        except OSError as error:
            raise SweepError(f"Cannot read {self.describe(name)}: {error}") from None
