"""A store as the server sees it: a link in its folder is no part of it."""

import errno
import os
from typing import BinaryIO

from orchestrator.store.backends.folder import FolderStorage
from orchestrator.store.runs import Store


def open_confined(location: str) -> Store:
    store = Store(location)
    if isinstance(store.storage, FolderStorage):
        store.storage = _FolderWithoutLinks(store.storage.folder)
    return store


class _FolderWithoutLinks(FolderStorage):
    def names(self, folder: str = "") -> list[str]:
        if not self._is_inside(folder):
            return []
        names = super().names(folder)
        return [name for name in names if not (self.folder / folder / name).is_symlink()]

    def exists(self, name: str) -> bool:
        return self._is_inside(name) and super().exists(name)

    def open(self, name: str) -> BinaryIO:
        if not self.exists(name):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.describe(name))
        return super().open(name)

    def _is_inside(self, name: str) -> bool:
        path = self.folder.resolve() / name
        return os.path.realpath(path) == str(path)
