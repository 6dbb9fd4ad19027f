"""The messages between the driver and an agent."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.model.arm import Arm
from orchestrator.model.case import Case
from orchestrator.model.row import Row
from orchestrator.model.sources import Sources
from orchestrator.model.task import Offer, Task
from orchestrator.node.container import Host
from orchestrator.node.topology import Topology
from sweeps.harness.protocol import Card, Settings


@dataclass(frozen=True)
class AgentConfig(Sources):
    """Gives each agent of a run the benchmark, its files, the arms and the settings."""

    arms: list[Arm]
    settings: Settings
    # Where these are true, `settings` has the usual value, and short calls may get less.
    chooses_min_time: bool
    chooses_warmup: bool
    watches_start: bool  # for a slow start, in each case's first rounds
    timeout: float
    seed: int
    accelerators: list[str]  # the spec's devices, other than the CPU
    gpu_type: str
    interleave: bool
    packing: str
    memory_limit: int | None
    cores: int  # the least for each trial
    most_threads: int
    least_rounds: int
    most_rounds: int
    prepare: str | None  # a shell command
    prepare_scope: str  # A host runs that command once for each scope.
    build: str | None  # a shell command, for each checkout of the snapshot
    is_binary: bool
    hardware: tuple[str, ...] = ()  # the names that a resumed run has used so far
    is_checkup: bool = False  # The agent gives up, rather than wait for a suspended run.

    def cores_for(self, case: Case, card: Card | None = None) -> int:
        return max(case.threads + (card.helper_cores if card else 0), self.cores)


@dataclass(frozen=True)
class NodeLimits:
    """What a node has declared to Ray. Where it has declared nothing, there is no limit."""

    node: str
    cpus: int | None = None
    cards: dict[str, int] = field(default_factory=dict)  # by device
    daemons: tuple[int, ...] = ()  # processes of ours to keep off leased cores


@dataclass(frozen=True)
class Imports:
    """What a node's trials have imported."""

    digests: dict[str, str] = field(default_factory=dict)  # by path, of files not reported before
    has_untracked: bool = False


@dataclass(frozen=True)
class Ready:
    node: str
    offers: list[Offer]
    probes: dict[str, dict[str, Any]]  # by arm
    notes: list[str]
    topology: Topology
    start_cost_s: float = 0.0  # core-seconds to start one round's templates
    imports: Imports = field(default_factory=Imports)
    warnings: list[str] = field(default_factory=list)  # These cast doubt on its times.
    faults: list[str] = field(default_factory=list)  # of its set-up, for `sweep doctor`
    host: Host | None = None


@dataclass(frozen=True)
class Unusable:
    """The benchmark cannot be loaded on this node, or not as it was."""

    node: str
    reason: str


@dataclass(frozen=True)
class Finished:
    node: str
    task: Task
    rows: list[Row]
    files: dict[str, bytes]  # by the checksums in the rows' `artifacts`
    imports: Imports = field(default_factory=Imports)


@dataclass(frozen=True)
class Faulted:
    """The machine, not the benchmark, kept a task from finishing."""

    node: str
    task: Task
    reason: str
    log: str = ""
    blameless: bool = False  # No benchmark could have caused it.


@dataclass(frozen=True)
class Notice:
    node: str
    text: str


@dataclass(frozen=True)
class Lost:
    node: str
    reason: str
    blameless: bool = False
    worth_retrying: bool = True


AgentEvent = Ready | Unusable | Finished | Faulted | Notice | Lost


def pickle_shard(shard: Sequence[Task]) -> bytes:
    """Plain tuples pickle four times as fast as named ones, and Ray's own serializer is slower."""
    return pickle.dumps([(task.case[:], task[1:]) for task in shard])


def unpickle_shard(pickled: bytes) -> list[Task]:
    return [Task(Case(*case), *rest) for case, rest in pickle.loads(pickled)]


class PickledEvents:
    """Events that stay pickled until they are read. As objects they take far more memory."""

    def __init__(self, events: list[AgentEvent]) -> None:
        self._count = len(events)
        self._pickled = pickle.dumps(events)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[AgentEvent]:
        events: list[AgentEvent] = pickle.loads(self._pickled)
        return iter(events)


Batch = list[AgentEvent] | PickledEvents
