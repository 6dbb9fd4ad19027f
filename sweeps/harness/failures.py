"""Faults that the harness itself finds in a trial."""

from __future__ import annotations

from typing import Any


class Failure(Exception):
    """The trial's time cannot be trusted. `fields` still go into its row."""

    status = "error"

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields


class Wrong(Failure):
    """The call ran, but did not do what the case says."""

    status = "wrong"
