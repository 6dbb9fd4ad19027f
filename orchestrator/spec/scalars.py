"""The type of an unquoted YAML value, as a person means it.

PyYAML follows YAML 1.1, where `no` is false, `010` is 8, `1:30` is 90 and `1e-3` is text.
"""

import math
import re
import unicodedata
from typing import Any

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_PREFIXED_INTEGER = re.compile(r"0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_LONGEST_NUMBER = 100
_HIDDEN = re.compile(r"[\xa0\xad\u2000-\u200b\u200e\u200f\u202a-\u202f\u2060\u3000\ufeff]")

_LOOKALIKES = [
    (re.compile(r"yes|no|on|off", re.IGNORECASE), "write true or false for a boolean"),
    (re.compile(r"None"), "write null for Python's None"),
    (re.compile(r"[0-9.]+(?: ?(?:\*\*?|<<|\^|/) ?[0-9]+)+"), "a spec does no arithmetic"),
    (re.compile(r"[-+]?[0-9]+(?:[, ;'][0-9]+)+"), "write a list in [brackets], a number as 1000.5"),
    (re.compile(r"[\w.]+(?:, [\w.]+)+,?|[\w.]+,|\(\)"), "write a list in [brackets]"),
    (re.compile(r"[0-9]+(?:\.[0-9]+)?[kKMGLf]"), "write the number out, as 4096"),
    (re.compile(r"[0-9.]+ ?(?:#|//).*"), "start a comment with a space and #"),
    (re.compile(r"[\uff10-\uff19]+|.*[0-9]\uff0c.*"), "use plain digits and commas"),
    (
        re.compile(r"(?:list\()?range\(.*|.* for \w+ in [^;]*|[0-9]+\.\.+[0-9]+|\.\.\.|\u2026"),
        "list every value",
    ),
]


def read_scalar(text: str) -> Any:
    """Raises ValueError, with the fix, where any reading would be a guess."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if len(text) <= _LONGEST_NUMBER:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _PREFIXED_INTEGER.fullmatch(text):
            return int(text, 0)
        if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
            return number
        if _FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text):
            raise ValueError(
                f'{text} is not a finite number; quote it if it is text, or pass "inf" to float()'
            )
    if text.startswith(("\u201c", "\u201d", "\u201e", "\u2018", "\u2019", "\xab")):
        raise ValueError('typographic quotes would become part of the value; use plain "quotes"')
    if re.match(r"\([-0-9]", text):
        raise ValueError("YAML has no tuples; write a list in square brackets, such as [64, 64]")
    if re.match("[\u2212\u2013][0-9]", text):
        raise ValueError("this is a typographic dash; use the plain - for a minus sign")
    if fix := hidden_character(text):
        raise ValueError(fix)
    return text


def hidden_character(text: str) -> str | None:
    """The fix for a character that a web page or a word processor left, and no editor shows."""
    if not (found := _HIDDEN.search(text)):
        return None
    if found[0].isspace():
        return "there is a non-breaking or other special space here; replace it with a plain space"
    return f"there is an invisible {unicodedata.name(found[0]).lower()} here; type it again"


def lookalike_advice(text: str) -> str | None:
    """Why unquoted text may not be what its writer meant."""
    for pattern, advice in _LOOKALIKES:
        if len(text) <= _LONGEST_NUMBER and pattern.fullmatch(text):
            return f"`{text}` is read as text; {advice}, or quote it to keep it as it is"
    return None
