"""All that a driver needs. It is made where the spec is, and may be carried out elsewhere."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.node.messages import AgentConfig
from orchestrator.run.agent_config import make_agent_config
from orchestrator.spec.loading import Plan
from orchestrator.spec.model import Spec
from orchestrator.store.record import RayJob, RunRecord
from orchestrator.store.runs import new_run_id


@dataclass(frozen=True)
class Order:
    run_id: str
    created_at: datetime
    plan: Plan
    config: AgentConfig
    labels: dict[str, str]
    revision: str | None
    ray_job: RayJob | None = None


@dataclass(frozen=True)
class Resumption:
    run_id: str
    failed: bool  # Run the failed cases again, too.
    config: AgentConfig | None = None  # for a driver that cannot read the spec's folder
    ray_job: RayJob | None = None


def config_of(record: RunRecord) -> AgentConfig:
    """From a run's stored spec, and its benchmark's files as they are now."""
    return make_agent_config(Spec.model_validate(record.spec), Path(record.spec_path))


def new_order(plan: Plan, labels: Mapping[str, str]) -> Order:
    now = datetime.now(UTC)
    config = make_agent_config(plan.spec, plan.path)
    return Order(new_run_id(now), now, plan, config, dict(labels), _git_revision(plan.path.parent))


def _git_revision(folder: Path) -> str | None:
    """The commit of the checkout that holds the spec, if there is one."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        output = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode().strip()
