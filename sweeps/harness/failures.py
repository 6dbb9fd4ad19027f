"""Defines the errors that the harness raises when it finds a fault in a trial."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.model.row import Reply, Status


class Failure(Exception):
    """The trial's time cannot be trusted. `columns` still go into its row."""

    def __init__(
        self, message: str, columns: "Reply | None" = None, status: "Status" = "error"
    ) -> None:
        super().__init__(message)
        self.columns = columns or {}
        self.status = status


class Wrong(Failure):
    """The call ran, but did not do what the case says."""

    def __init__(self, message: str, columns: "Reply | None" = None) -> None:
        super().__init__(message, columns, "wrong")
