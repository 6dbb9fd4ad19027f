"""A length of time as people type it, in a nightly file or after `--time-budget`."""

import re

_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_DURATION = re.compile(rf"(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?|{_NUMBER}")


def parse_duration(text: str) -> float:
    """In seconds, which is also what a bare number means. Raises ValueError."""
    match = _DURATION.fullmatch(text.replace(" ", ""))
    if not match or not any(match.groups()):
        raise ValueError(f"write a time such as 90s, 45m or 1h30m, not {text[:60]!r}")
    hours, minutes, seconds, bare = (float(part or 0) for part in match.groups())
    return hours * 3600 + minutes * 60 + seconds + bare
