"""`{night}` and `{label}` in a nightly file. Any other braces are the shell's."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.spec.problems import KeyPath, suggest

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")
_OTHER_SYNTAX = re.compile(r"\$\{([\w.-]+)\}|\{\{ *([\w.-]+) *\}\}")
_USUAL_LABEL = "revision"


class Fillable(NamedTuple):
    """A text of the file in which placeholders are filled in."""

    key: KeyPath
    text: str

    @property
    def names(self) -> list[str]:
        return _PLACEHOLDER.findall(self.text)

    @property
    def is_command(self) -> bool:
        return self.key[-1] == "prepare"


def fillables_in(value: Any, key: KeyPath) -> Iterator[Fillable]:
    if isinstance(value, str):
        yield Fillable(key, value)
    elif isinstance(value, dict | list):
        for part, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from fillables_in(each, (*key, part))


def problem(fillable: Fillable, known: Collection[str]) -> str | None:
    for match in _OTHER_SYNTAX.finditer(fillable.text):
        if (name := match[1] or match[2]) in known:  # To a shell, `${night}` is nothing at all.
            return f"`{match[0]}` is not filled in; write `{{{name}}}`"
    # A command may hold such as awk's `{print}`, so outside a path only a near miss counts.
    is_path = str(fillable.key[-1]).endswith("python")
    for name in fillable.names:
        is_near = difflib.get_close_matches(name.lower(), [*known, _USUAL_LABEL], cutoff=0.75)
        if name not in known and (is_path or is_near):
            return f"`{{{name}}}` is no label; {suggest(name, known)}"
    return None


def fill(value: Any, labels: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: fill(each, labels) for key, each in value.items()}
    if isinstance(value, list):
        return [fill(each, labels) for each in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: labels.get(match[1], match[0]), value)
    return value
