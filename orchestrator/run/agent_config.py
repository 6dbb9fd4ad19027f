"""Turns a spec into an agent's config, and checks it against what the agent found."""

import glob
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from orchestrator.model.arm import Arm
from orchestrator.model.case import Case, canonical_json
from orchestrator.model.errors import UsageError
from orchestrator.node.messages import AgentConfig, Ready
from orchestrator.run.shipping import collect_files
from orchestrator.spec.benchmark import locate_binary, resolve
from orchestrator.spec.model import USUAL_WARMUP, Spec
from orchestrator.spec.problems import KeyProblem, suggest
from orchestrator.store.record import RunRecord
from sweeps.harness.protocol import Settings

_THIS_DRIVER = uuid.uuid4().hex


def make_agent_config(spec: Spec, spec_path: Path) -> AgentConfig:
    folder = Path(os.path.realpath(spec_path.parent))
    try:
        target = resolve(spec.benchmark, folder)
        arms = _arms(spec, folder)
    except KeyProblem as problem:
        raise UsageError(f"{spec_path}: benchmark: {problem}") from None
    measure = spec.measure
    min_time, warmup = measure.durations
    return AgentConfig(
        target=target,
        folder=str(folder),
        files=collect_files(
            target, folder, [*spec.files, *(glob.escape(a.binary) for a in arms if a.binary)]
        ),
        arms=arms,
        settings=Settings(min_time, warmup, measure.gpu_time, measure.cold_l2),
        chooses_min_time=measure.min_time is None,
        chooses_warmup=measure.warmup is None,
        watches_start=min_time > 0 and warmup >= USUAL_WARMUP,
        timeout=measure.timeout,
        seed=spec.seed,
        accelerators=[name for name in dict.fromkeys(spec.devices) if name != "cpu"],
        gpu_type=spec.nodes.gpu,
        interleave=spec.is_interleaved,
        packing=measure.packing,
        memory_limit=int(measure.memory_limit) if measure.memory_limit else None,
        cores=spec.cores or 1,
        most_threads=max(spec.threads),
        most_rounds=measure.max_rounds if spec.arms else measure.rounds,
        prepare=spec.prepare,
        prepare_scope=os.environ.get("SWEEP_PREPARE_SCOPE") or _THIS_DRIVER,
    )


def config_of(record: RunRecord) -> AgentConfig:
    """Uses a run's stored spec, and its benchmark's files as they are now."""
    return make_agent_config(Spec.model_validate(record.spec), Path(record.spec_path))


def _arms(spec: Spec, folder: Path) -> list[Arm]:
    arms = [
        Arm(
            name,
            _interpreter(arm.python or spec.python, folder),
            spec.env | arm.env,
            arm.params,
            arm.binary and locate_binary(arm.binary, folder),
        )
        for name, arm in spec.arms.items()
    ]
    return arms or [Arm(python=_interpreter(spec.python, folder), env=spec.env)]


def _interpreter(python: str | None, folder: Path) -> str | None:
    if python is None:
        return None
    # Links are not followed: a virtual environment's python is one, and leads out of it.
    return os.path.normpath(folder / os.path.expanduser(python))  # noqa: PTH111


def identical_arms(config: AgentConfig, ready: Ready) -> list[str]:
    """Returns a warning for each arm that would measure the same thing as an earlier one."""
    first: dict[str, str] = {}
    warnings = []
    for arm in config.arms:
        torch_path = ready.probes[arm.name]["torch_path"]
        twin = first.setdefault(
            canonical_json([torch_path, arm.env, arm.params, arm.binary]), arm.name
        )
        if twin != arm.name:
            warnings.append(
                f"Warning: arms {twin} and {arm.name} look identical. They have the same env and "
                f"params, and both load the torch in {torch_path}."
            )
    return warnings


def check_params(config: AgentConfig, cases: Iterable[Case], ready: Ready) -> None:
    """Refuses params that the benchmark's signature would, before they cost a row each."""
    name_sets = {frozenset(case.params) for case in cases}
    problems = set()
    for arm in config.arms:
        probe = ready.probes[arm.name]
        for names in (names | arm.params.keys() for names in name_sets):
            for name in set(probe["required"]) - names - {"device"}:
                problems.add(f"needs the param `{name}`, which some case does not give")
            for name in names - set(names if probe["accepted"] is None else probe["accepted"]):
                problems.add(f"takes no param `{name}`; {suggest(name, probe['accepted'])}")
    if problems:
        raise UsageError(
            "\n".join(f"{config.target.function}() {each}" for each in sorted(problems))
        )
