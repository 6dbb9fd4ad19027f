"""How a trial can end."""

FAILURES = ("error", "crashed", "timeout", "oom", "wrong")


def worst(statuses: list[str]) -> str:
    """The status of a case with these trials: a failure, else `skipped`, else `ok`."""
    return max(statuses, key=lambda status: (status in FAILURES, status == "skipped"))
