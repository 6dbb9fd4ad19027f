"""`sweep nightly`."""

from orchestrator.errors import UsageError


def nightly() -> None:
    """Run a set of sweeps on a schedule, or once now.

    Example: `sweep nightly configs/nightly.yaml --once`
    """
    raise UsageError("`sweep nightly` is not built yet.")
