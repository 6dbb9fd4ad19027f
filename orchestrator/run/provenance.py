"""The record that a new run starts with."""

import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from orchestrator.node.messages import Job
from orchestrator.run.shipping import digests
from orchestrator.spec.loading import Plan
from orchestrator.store.record import RunRecord, Tally
from orchestrator.store.runs import new_run_id


def new_record(plan: Plan, job: Job, cluster: str) -> RunRecord:
    now = datetime.now(UTC)
    return RunRecord(
        run_id=new_run_id(now),
        name=plan.name,
        benchmark=plan.spec.benchmark_name,
        created_at=now,
        spec_path=str(plan.path),
        spec=plan.spec.model_dump(mode="json"),
        tags=list(plan.tags),
        revision=_git_revision(plan.path.parent),
        file_digests=digests(job.files),
        sweep_version=version("sweep-orchestrator"),
        cluster=cluster,
        nodes={},
        tally=Tally(unfinished=len(plan.cases)),
    )


def _git_revision(folder: Path) -> str | None:
    """The commit of the checkout that holds the spec, if there is one."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        output = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode().strip()
