"""Defines what a store needs from the place that holds its files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import BinaryIO, TypeVar

from orchestrator.model.commands import command_line

Item = TypeVar("Item")
Answer = TypeVar("Answer")
REQUESTS_AT_ONCE = 10  # boto3's pool of connections


class Locked(Exception):
    """A living process holds the lock."""


class Storage(ABC):
    """Names are relative, with `/` between their parts.

    A missing file raises FileNotFoundError, and a fault raises SweepError or OSError.
    """

    # Where each request takes time and money, a writer appends and looks for a cancel this seldom.
    request_every_s = 0.0
    is_local = False  # Reading all of a file costs no transfer.

    def __init__(self, location: str) -> None:
        self.location = location

    def describe(self, name: str) -> str:
        return f"{self.location.rstrip('/')}/{name}"

    def command(self, *words: str) -> str:
        """Writes a command for this store, for a user to paste."""
        return command_line(self.location, *words)

    def require_writable(self) -> None:
        """Lets a command refuse before it starts any work."""
        return

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """Lists a folder's entries, sorted. A missing folder has none."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """Opens a file to read parts of it. Only those parts are transferred."""

    @abstractmethod
    def fetch(self, name: str) -> BinaryIO:
        """Opens a local copy of the whole file."""

    @abstractmethod
    def write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Opens a file to replace. Readers see the old one until the new one is whole."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Removes a file, or a folder and its contents. It need not exist."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Makes this process the one writer of the folder that holds `name`. Raises Locked."""

    @abstractmethod
    def is_locked(self, name: str) -> bool: ...

    @abstractmethod
    def append_to_log(self, name: str, *lines: bytes) -> None:
        """Appends to a file, and returns once the lines would survive a crash."""

    def fetch_log(self, name: str) -> BinaryIO:
        return self.fetch(name)

    def write_log(self, name: str) -> AbstractContextManager[BinaryIO]:
        return self.write(name)

    def read(self, name: str) -> bytes:
        with self.fetch(name) as file:
            return file.read()

    def put(self, name: str, data: bytes) -> None:
        with self.write(name) as file:
            file.write(data)


def in_parallel(request: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Makes several requests at once, since each may wait for a network."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))
