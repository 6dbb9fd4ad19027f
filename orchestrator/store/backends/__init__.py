"""Reads and writes a store's files: in a folder, on S3, or through `sweep serve`."""

from pathlib import Path

from orchestrator.model.errors import UsageError
from orchestrator.store.backends.base import Storage
from orchestrator.store.backends.folder import FolderStorage


def open_storage(location: str | Path) -> Storage:
    scheme, is_uri, _ = str(location).partition("://")
    if not is_uri:
        try:
            return FolderStorage(Path(location).expanduser())
        except RuntimeError:
            raise UsageError(f"The store {location} is in the home of an unknown user.") from None
    if scheme.lower() == "s3":
        from orchestrator.store.backends.s3 import S3Storage

        return S3Storage(str(location))
    if scheme.lower() in ("http", "https"):
        from orchestrator.store.backends.served import ServedStorage

        return ServedStorage(str(location))
    raise UsageError(
        f"The store {location} is not a folder, an s3:// URI or the address of `sweep serve`."
    )
