"""`sweep history`."""

from orchestrator.errors import UsageError


def history() -> None:
    """Show a sweep's results over time, with the changes found.

    Example: `sweep history fft`
    """
    raise UsageError("`sweep history` is not built yet.")
