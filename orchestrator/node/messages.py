"""What passes between the driver and an agent."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from orchestrator.case import Case
from orchestrator.node.topology import Topology
from sweeps.harness.protocol import Settings, Target

DEFAULT_ARM = "default"
Row = dict[str, Any]


@dataclass(frozen=True)
class Arm:
    name: str = DEFAULT_ARM
    python: str | None = None  # an interpreter, or a virtual environment
    env: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    binary: str | None = None  # on the driver

    @property
    def prefix(self) -> str:
        """Starts a message about this arm."""
        return "" if self.name == DEFAULT_ARM else f"arm {self.name}: "


@dataclass(frozen=True)
class ShippedFile:
    path: str  # absolute, on the driver
    content: bytes
    executable: bool


@dataclass(frozen=True)
class Prepare:
    command: str
    scope: str  # A host runs a command once for each.


@dataclass(frozen=True)
class Kit:
    """What each agent of a run is given: the benchmark, its files, the arms and the settings."""

    target: Target
    folder: str  # the spec's, on the driver
    files: list[ShippedFile]
    arms: list[Arm]
    settings: Settings
    timeout: float
    seed: int
    wants_gpus: bool
    gpu_type: str
    interleave: bool
    packing: str
    memory_limit: int | None
    most_threads: int
    most_rounds: int
    prepare: Prepare | None


@dataclass(frozen=True)
class Allowance:
    """What a node has declared to Ray. None sets no cap."""

    node: str
    cpus: int | None = None
    gpus: int | None = None
    daemons: tuple[int, ...] = ()  # processes of ours to keep off leased cores


@dataclass(frozen=True)
class Offer:
    """One kind of hardware on a node."""

    device: str
    hardware: str
    capacity: int  # cores, or GPUs
    build: str = ""


def build_of(by_arm: Iterable[Row]) -> str:
    """The software that a case's rounds must share, from the arms' probes or their rows."""
    names = ("torch_version", "torch_revision", "torch_digest", "module_digest", "env")
    return sys.intern(" ".join(row[name] for row in by_arm for name in names if row.get(name)))


@dataclass(frozen=True)
class Task:
    """One round of one case: a trial for each arm."""

    case: Case
    hardware: str
    round: int


@dataclass(frozen=True)
class Ready:
    node: str
    offers: list[Offer]
    probes: dict[str, dict[str, Any]]  # by arm
    notes: list[str]
    topology: Topology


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


Event = Ready | Unusable | Finished | Faulted | Notice | Lost
