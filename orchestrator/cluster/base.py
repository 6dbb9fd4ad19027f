"""What the driver asks of a cluster."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from orchestrator.model.task import Task
from orchestrator.node.messages import AgentConfig, Batch, NodeLimits

Demand = Counter[tuple[str, int]]  # tasks, by device and threads


class NodeSize(NamedTuple):
    cpus: int  # as declared to Ray, which counts SMT siblings
    cores: int  # that trials can use


class NodeLost(Exception):
    """An agent has died or stopped answering."""


class NeverAnswered(NodeLost):
    """An agent has not started in all the time allowed, so another would fare no better."""


class AgentHandle(Protocol):
    def assign(self, shard: list[Task]) -> None: ...

    def collect(self, shard: Sequence[Task] = ()) -> Batch:
        """Assigns the shard in the same message. Raises NodeLost."""

    def close(self) -> None: ...


class Cluster(Protocol):
    description: str  # completes "Running on ..."

    def connected(self) -> AbstractContextManager[None]: ...

    def nodes(self, labels: Mapping[str, str]) -> list[NodeLimits]:
        """The nodes that have these labels and may run trials now."""

    def ask_for(self, demand: Demand, labels: Mapping[str, str]) -> None:
        """Says what work waits, in case the cluster can grow."""

    def start_agent(self, config: AgentConfig, limits: NodeLimits) -> AgentHandle: ...
