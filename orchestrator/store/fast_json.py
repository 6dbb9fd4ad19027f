"""Reads and writes the lines of a run's files with pydantic, which is faster than `json`."""

import json
from typing import Any

import pydantic_core


def to_json(value: object) -> bytes:
    try:
        return pydantic_core.to_json(value, inf_nan_mode="constants")
    except ValueError:  # It refuses text that is not valid Unicode.
        return json.dumps(value, separators=(",", ":")).encode()


def from_json(text: bytes) -> Any:
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except ValueError:  # likewise
        return json.loads(text)
