"""Parses a run's labels, and names those that sweep sets itself."""

from collections.abc import Mapping

from orchestrator.model.errors import UsageError

NIGHT = "night"
NIGHTLY = "nightly"
CONFIRMS = "confirms"
BISECT = "bisect"
UNVERIFIED = "unverified:"  # starts the value of CONFIRMS until the rerun's builds are checked


def parse_labels(pairs: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if (
            not key
            or not equals
            or not pair.isprintable()
            or labels.setdefault(key, value) != value
        ):
            raise UsageError(f"label {pair}: write key=value, and give each key one value.")
    return labels


def is_paired_check(labels: Mapping[str, str]) -> bool:
    """Says whether a run is a confirming rerun or a bisection, which history omits."""
    return CONFIRMS in labels or BISECT in labels
