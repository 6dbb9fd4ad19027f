"""Says what to run. A request is made where the spec is, and can travel to another process."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ConfigDict, TypeAdapter

from orchestrator.git.working_tree import describe_revision
from orchestrator.model.case import Case
from orchestrator.model.commands import command_line
from orchestrator.model.comparison import Gate
from orchestrator.model.errors import UsageError
from orchestrator.model.events import RayJob
from orchestrator.node.messages import AgentConfig
from orchestrator.spec.loading import Plan
from orchestrator.spec.model import Nodes
from orchestrator.spec.shipped import sweep_version
from orchestrator.store.runs import new_run_id


@dataclass(frozen=True)
class NewRun:
    run_id: str
    created_at: datetime
    plan: Plan
    labels: dict[str, str]
    revision: str | None

    @classmethod
    def of(cls, plan: Plan, labels: Mapping[str, str]) -> "NewRun":
        now = datetime.now(UTC)
        return cls(new_run_id(now), now, plan, dict(labels), describe_revision(plan.path.parent))


@dataclass(frozen=True)
class Resume:
    run_id: str
    rerun_failed: bool = False


@dataclass(frozen=True)
class ProfileCase:
    """It comes with a config, and needs no store."""

    run_id: str
    case: Case
    hardware: list[str]  # that measured it, the preferred first
    nodes: Nodes
    software: dict[str, list[str]]  # as in the run's record


@dataclass(frozen=True)
class RunRequest:
    # If unknown keys were ignored, an option could be lost, or a new run be read as a resume.
    __pydantic_config__ = ConfigDict(
        extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )

    work: NewRun | ProfileCase | Resume
    store: str
    address: str | None = None
    # As the options of `sweep submit`:
    detach: bool = False
    strict: bool = False
    fail_fast: bool = False
    time_budget: float | None = None
    fail_on: tuple[Gate, ...] = ()
    is_watched: bool = False  # The caller draws a bar, so a child or a job reports more often.
    # `execute` fills these in for a job, since the head cannot read the spec's folder.
    config: AgentConfig | None = None
    job: RayJob | None = None

    @property
    def resume_command(self) -> str:
        address = self.job.address if self.job else self.address
        words = ["resume", self.work.run_id, *(["--address", address] if address else [])]
        return command_line(self.store, *words)

    def encode(self) -> bytes:
        # Pydantic's own JSON refuses a path that is not UTF-8.
        fields = TypeAdapter(RunRequest).dump_python(self, mode="json")
        return f"{json.dumps(sweep_version())}\n{json.dumps(fields)}".encode()

    @classmethod
    def decode(cls, data: bytes) -> "RunRequest":
        sender, _, body = data.partition(b"\n")
        advice = "Install the same version on both, or restart the sender."
        try:
            if json.loads(sender) != sweep_version():
                raise UsageError(
                    f"The driver has sweep {sweep_version()}, but its request is from "
                    f"{json.loads(sender)}. {advice}"
                )
            return TypeAdapter(cls).validate_python(json.loads(body))
        except ValueError as error:  # Two commits can have the same version number.
            raise UsageError(
                "The driver cannot read its request, which is cut short or from another commit of "
                f"sweep. {advice}"
            ) from error
