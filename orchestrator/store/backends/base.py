"""What a store asks of the place that holds its files."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import BinaryIO


class Locked(Exception):
    """A living process holds the lock."""


class Storage(ABC):
    """Names are relative, with `/` between their parts.

    A missing file raises FileNotFoundError, and a fault raises SweepError or OSError.
    """

    # Where each request takes time and money, a writer appends and looks for a cancel this seldom.
    request_every_s = 0.0

    def __init__(self, location: str) -> None:
        self.location = location

    def describe(self, name: str) -> str:
        return f"{self.location.rstrip('/')}/{name}"

    def require_writable(self) -> None:
        """Lets a command refuse before it starts any work."""
        return

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """What a folder holds directly, sorted. A missing folder holds nothing."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """For reading parts of a file: only those are transferred."""

    @abstractmethod
    def fetch(self, name: str) -> BinaryIO:
        """For reading all of a file: a local one, which is a copy if need be."""

    @abstractmethod
    def write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Readers see the old file until the new one is whole."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """A file, or a folder with all that it holds. It need not exist."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Makes this process the one writer of the folder that holds `name`. Raises Locked."""

    @abstractmethod
    def is_locked(self, name: str) -> bool: ...

    @abstractmethod
    def append_to_log(self, name: str, data: bytes) -> None:
        """A log is a file that grows. Returns once the data would survive a crash."""

    def fetch_log(self, name: str) -> BinaryIO:
        return self.fetch(name)

    def write_log(self, name: str) -> AbstractContextManager[BinaryIO]:
        return self.write(name)

    def put(self, name: str, data: bytes) -> None:
        with self.write(name) as file:
            file.write(data)
