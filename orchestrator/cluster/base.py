"""What the driver asks of a cluster."""

from contextlib import AbstractContextManager
from typing import Protocol

from orchestrator.node.messages import Allowance, Event, Job, Task


class NodeLost(Exception):
    """An agent has died or stopped answering."""


class AgentHandle(Protocol):
    def assign(self, shard: list[Task]) -> None: ...

    def collect(self) -> list[Event]:
        """Raises NodeLost."""

    def close(self) -> None: ...


class Cluster(Protocol):
    @property
    def description(self) -> str:
        """Completes "Running on ..."."""

    def connected(self) -> AbstractContextManager[None]: ...

    def nodes(self) -> list[Allowance]:
        """The nodes that may run trials now."""

    def start_agent(self, job: Job, allowance: Allowance) -> AgentHandle: ...
