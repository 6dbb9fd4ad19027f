"""Why a file is not YAML, in the terms of what was typed or pasted."""

import codecs
import re

import yaml

from orchestrator.spec import limits
from orchestrator.spec.problems import Problem

_PLAIN_SPACES = "replace the non-breaking spaces with plain ones"
# The parser may stumble lines after these, so all the lines up to there are searched.
_PASTED = [
    (r"^ {0,3}(```|~~~)", "remove the Markdown fence, and any text outside it"),
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"^[^#'\"]*[\xa0\u2007\u202f\u3000]", _PLAIN_SPACES),
    (r"^ *[\u200b\u2060\ufeff]", "remove the invisible character that starts this line"),
    (r"^ *[\u2022\u2013\u2014\u2212] ", "start a list item with the plain -"),
]
# These are valid in other places, so only the lines where it stumbles are searched.
_TYPED = [
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"\xa0", _PLAIN_SPACES),
    (r"[\u201c-\u201e\u2018\u2019]", 'replace the typographic quotes with plain "quotes"'),
    (r"[\uff1a\uff0c]", "replace the full-width colon or comma with a plain one"),
    (r"^ *(//|;)", "start a comment with #"),
    (r"^[ -]*\w+ *=[^=]", "write `key: value`, not `key = value`"),
    (r"^ *-[A-Za-z{]", "put a space after the dash"),
    (r"([:-] +|[\[,] *)([`@%]|[*!]\W)", "quote a value that starts with ` @ % * or !"),
    (r"where: *(\[.*\[|\".*\" *\w|\".*\" *[=!])", "put each whole condition in 'single quotes'"),
]


def encoding_problem(error: yaml.reader.ReaderError, content: bytes, source: str) -> Problem:
    line = len(_lines(content[: error.position]))
    return Problem(source, line, (), f"not plain text ({error.reason}); save the file as UTF-8")


def syntax_problem(error: yaml.MarkedYAMLError, content: bytes, source: str) -> Problem:
    lines = _lines(content)
    last = len(lines) - 1 if lines[-1] or len(lines) == 1 else len(lines) - 2
    marks = [min(m.line, last) for m in (error.context_mark, error.problem_mark) if m] or [0]
    index, fix = (
        _first_match(_PASTED, lines, list(range(marks[-1] + 1)))
        or _first_match(_TYPED, lines, [marks[-1], marks[0], max(marks[-1] - 1, 0)])
        or (marks[-1], _general_fix(error, marks[0] + 1))
    )
    return Problem(source, index + 1, (), f"invalid YAML: {error.problem}; {fix}")


def _lines(content: bytes) -> list[str]:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return re.split(r"\r\n|[\r\n\x85\u2028\u2029]", text)  # YAML's own line breaks


def _first_match(
    causes: list[tuple[str, str]], lines: list[str], indices: list[int]
) -> tuple[int, str] | None:
    for pattern, fix in causes:
        search = re.compile(pattern).search
        for index in indices:
            if search(lines[index][:1000]):
                return index, fix
    return None


def _general_fix(error: yaml.MarkedYAMLError, opened_on: int) -> str:
    problem, context = error.problem or "", error.context or ""
    if "nesting" in problem:  # libyaml's own look-ahead can get there first.
        return f"it is nested more than {limits.MAX_NESTING} levels deep, so flatten it"
    if "escape" in problem or "hexdecimal" in problem:
        return "use / in paths, or 'single quotes' around backslashes"
    if "flow" in context or "quoted" in context:
        return f"close the bracket or quote opened on line {opened_on}, and check its commas"
    return "check the indentation, put a space after each colon, and quote text that holds one"
