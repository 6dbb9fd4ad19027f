"""Labels as they are typed."""

from orchestrator.errors import UsageError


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
