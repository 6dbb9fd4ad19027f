"""`{night}` and `{label}` in a nightly file. Any other braces are the shell's."""

import difflib
import re
from collections.abc import Collection, Mapping

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")


def names_in(text: str | None) -> list[str]:
    return _PLACEHOLDER.findall(text or "")


def misspelt(text: str | None, known: Collection[str], *, is_command: bool) -> str | None:
    """A command may hold such as awk's `{print}`, so there only a near miss counts."""
    for name in names_in(text):
        if name not in known and (
            not is_command or difflib.get_close_matches(name.lower(), known, cutoff=0.75)
        ):
            return name
    return None


def fill(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)
