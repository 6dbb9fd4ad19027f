"""Checks of params, whose errors name the param."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from typing import Any


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        close = difflib.get_close_matches(str(value), choices, n=1)
        fix = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(choices)}"
        raise ValueError(f"`{name}` cannot be {value!r}; {fix}")


def check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):  # YAML's `no` is text, which Python takes for true.
            raise ValueError(f"`{name}` must be true or false, not {value!r}")


def check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        if type(value) is not int or value < 1:
            raise ValueError(f"`{name}` must be a positive integer, not {value!r}")
