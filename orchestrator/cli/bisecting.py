"""`sweep bisect`."""

from orchestrator.errors import UsageError


def bisect() -> None:
    """Find the first slow build.

    Example: `sweep bisect fft.yaml`
    """
    raise UsageError("`sweep bisect` is not built yet.")
