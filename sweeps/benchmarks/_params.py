"""Checks a built-in's params. A bad one is an error, and one that the device lacks is a skip."""

import difflib
import re
from collections.abc import Collection
from typing import Any

from sweeps import Skip

_REFUSAL = re.compile(
    r"not implemented for '\w+'"
    r"|Unsupported dtype (Half|BFloat16)"
    r"|Low precision dtypes not supported"
    r"|(MKL |cu|hip)FFT (doesn't support|only supports)"
    r"|expected scalar type \w+ but found ComplexHalf"  # PocketFFT, which has no check of its own
)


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


def skip_if_refused(error: RuntimeError, device: str) -> None:
    if _REFUSAL.search(str(error)):
        raise Skip(f"torch refuses this on {device}: {str(error).splitlines()[0]}") from error
