"""Users' text in Markdown, where it must stay text."""

import re
from collections.abc import Iterable

from orchestrator.reports.wording import one_line

TEXT_LIMIT = 300


def code(text: str) -> str:
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def code_cell(lines: Iterable[str]) -> str:
    # A bar ends a table's cell even inside a code span.
    return "<br>".join(code(line) for line in lines if line).replace("|", "\\|")


def escape(text: str, limit: int = TEXT_LIMIT) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>&|~#$!]", r"\\\g<0>", one_line(text, limit))
    # GitHub finds mentions after it has removed the backslashes.
    return re.sub(r"@(?=\w)", "@&#8203;", escaped)
