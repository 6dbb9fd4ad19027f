"""Running one task on the cores leased for it."""

import contextlib
import hashlib
import time
from dataclasses import asdict, replace

from orchestrator.case import Case
from orchestrator.node.leases import Lease
from orchestrator.node.messages import Arm, Job, Row, Task
from orchestrator.node.samples import summarise_samples
from orchestrator.node.template import Template
from orchestrator.node.trial import Trial
from orchestrator.node.workspace import Workspace
from sweeps.harness.protocol import Request, Target

_TIMES = ("samples_s", "first_call_s", "calls_per_block")
# A check that takes more of its trial than this is made once on a node, and not in every round.
_MOST_SHARE_FOR_CHECKS = 0.2


class TaskRunner:
    def __init__(self, job: Job, workspace: Workspace, *, can_pin: bool) -> None:
        self._job = job
        self._workspace = workspace
        self._can_pin = can_pin
        self._slow_to_check: set[str] = set()

    def run(self, task: Task, templates: list[Template], lease: Lease) -> list[Row]:
        rows = [self._run_alone(task, template, lease) for template in templates]
        if any(row.get("check_s", 0) > _MOST_SHARE_FOR_CHECKS * row["duration_s"] for row in rows):
            self._slow_to_check.add(task.case.case_id)
        return rows

    def _run_alone(self, task: Task, template: Template, lease: Lease) -> Row:
        started = time.time()
        request = make_request(
            self._job, self._workspace.target, task.case, template.arm, lease, can_pin=self._can_pin
        )
        request = replace(request, check=task.case.case_id not in self._slow_to_check)
        with contextlib.closing(Trial(template, lease.locks, self._job.timeout)) as trial:
            trial.step("set_up", request=asdict(request))
            for step in ("warm_up", "measure", "finish"):
                trial.step(step)
        return self._row(trial, template, started)

    def _row(self, trial: Trial, template: Template, started: float) -> Row:
        row = finish_row(trial.row)
        texts = {"log": trial.log.text(), "message": row.get("message")}
        return {
            **template.software,
            **row,
            **{
                name: self._workspace.with_original_paths(text)
                for name, text in texts.items()
                if text
            },
            "arm": template.arm.name,
            "started_at": round(started * 1e6),
            "duration_s": trial.busy_s,
        }


def make_request(
    job: Job, target: Target, case: Case, arm: Arm, lease: Lease, *, can_pin: bool
) -> Request:
    # Params alone seed the inputs, so every round, arm, device and thread count gets the same.
    digest = hashlib.sha256(f"{job.seed} {case.params_json}".encode()).digest()
    return Request(
        target=target,
        settings=job.settings,
        params=case.params | arm.params,
        device=case.device,
        threads=case.threads,
        seed=int.from_bytes(digest[:7]),
        cpus=sorted(core.cpu for core in lease.cores) if can_pin else [],
        gpu=lease.gpu.selector if lease.gpu else None,
    )


def finish_row(fields: Row) -> Row:
    """A trial's fields with their summary or, if it failed at any step, without their times."""
    if "status" in fields:
        return {name: value for name, value in fields.items() if name not in _TIMES}
    summary = summarise_samples(fields["samples_s"])
    flags = [*summary["flags"], *fields.get("flags", [])]
    counters = fields.get("counters") or {}
    rates = {name: count / summary["median_s"] for name, count in counters.items()} or None
    return {"rates": rates, **fields, **summary, "flags": flags, "status": "ok"}
