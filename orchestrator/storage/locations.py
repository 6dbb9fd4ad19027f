"""From `--store` to its storage."""

from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.storage.base import Storage
from orchestrator.storage.folder import FolderStorage


def open_storage(location: str | Path) -> Storage:
    scheme, is_uri, _ = str(location).partition("://")
    if not is_uri:
        try:
            return FolderStorage(Path(location).expanduser())
        except RuntimeError:
            raise UsageError(f"The store {location} is in the home of an unknown user.") from None
    if scheme.lower() == "s3":
        from orchestrator.storage.s3 import S3Storage

        return S3Storage(str(location))
    if scheme.lower() in ("http", "https"):
        from orchestrator.storage.served import ServedStorage

        return ServedStorage(str(location))
    raise UsageError(
        f"The store {location} is not a folder, an s3:// URI or the address of `sweep serve`."
    )
