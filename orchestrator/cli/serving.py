"""`sweep serve`."""

from orchestrator.errors import UsageError


def serve() -> None:
    """Publish the store: a dashboard, a JSON API and downloads.

    Example: `sweep serve`
    """
    raise UsageError("`sweep serve` is not built yet.")
