"""From a spec to what an agent needs, and back from the agent's first look at the benchmark."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.case import Case
from orchestrator.errors import UsageError
from orchestrator.node.messages import Arm, Job, Ready
from orchestrator.run.shipping import collect_files
from orchestrator.spec.benchmark import resolve
from orchestrator.spec.model import Spec
from orchestrator.spec.problems import KeyProblem, suggest
from sweeps.harness.protocol import Settings


def make_job(spec: Spec, spec_path: Path) -> Job:
    folder = Path(os.path.realpath(spec_path.parent))
    try:
        target = resolve(spec.benchmark, folder)
    except KeyProblem as problem:
        raise UsageError(f"{spec_path}: benchmark: {problem}") from None
    measure = spec.measure
    return Job(
        target=target,
        folder=str(folder),
        files=collect_files(target, folder, spec.files),
        arms=[Arm(env=spec.env)],
        settings=Settings(measure.min_time, measure.warmup, measure.gpu_time, measure.cold_l2),
        timeout=measure.timeout,
        seed=spec.seed,
        wants_gpus="cuda" in spec.devices,
    )


def check_params(job: Job, cases: Iterable[Case], ready: Ready) -> None:
    """Refuses params that the benchmark's signature would, before they cost a row each."""
    name_sets = {frozenset(case.params) for case in cases}
    problems = set()
    for arm in job.arms:
        probe = ready.probes[arm.name]
        for names in (names | arm.params.keys() for names in name_sets):
            for name in set(probe["required"]) - names - {"device"}:
                problems.add(f"needs the param `{name}`, which some case does not give")
            for name in names - set(names if probe["accepted"] is None else probe["accepted"]):
                problems.add(f"takes no param `{name}`; {suggest(name, probe['accepted'])}")
    if problems:
        raise UsageError("\n".join(f"{job.target.function}() {each}" for each in sorted(problems)))
