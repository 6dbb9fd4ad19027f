"""What is wrong with a spec, and where."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.model.errors import UsageError

KeyPath = tuple[str | int, ...]
MOST_SHOWN = 50


@dataclass(frozen=True)
class Problem:
    source: str
    line: int | None
    key: KeyPath
    message: str

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.line else self.source
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return ": ".join(filter(None, [place, key.removeprefix(".")[:200], self.message]))


class SpecError(UsageError):
    """Every problem found in a spec, one a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
        lines = [str(problem) for problem in self.problems[:MOST_SHOWN]]
        if len(self.problems) > MOST_SHOWN:
            lines.append("... and more")
        super().__init__("\n".join(lines))


class KeyProblem(ValueError):
    """A problem found by code that knows the key but not the file."""

    def __init__(self, key: KeyPath, message: str) -> None:
        super().__init__(message)
        self.key = key


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a name that is not among the known ones."""
    names = sorted(known)
    if close := difflib.get_close_matches(word[:100].lower(), names, n=1):
        return f"did you mean `{close[0]}`?"
    return f"expected one of: {', '.join(names)}" if names else "there are none"
