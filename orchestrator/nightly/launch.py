"""What a night adds to each of its sweeps."""

import os
from pathlib import Path
from typing import Any

from orchestrator.api.child import set_options
from orchestrator.model.errors import UsageError
from orchestrator.model.labels import NIGHT, NIGHTLY
from orchestrator.nightly import placeholders
from orchestrator.nightly.file import Entry, FromEnvironment
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night
from orchestrator.spec.loading import Plan, load_plan
from orchestrator.spec.shipped import locate, shipped_names


def plan_entry(nightly: Nightly, entry: Entry, names_taken: list[str]) -> Plan:
    """Raises UsageError for a sweep that cannot start."""
    options = set_options(nightly.file.set | entry.set)
    overrides = [option.removeprefix("--set=") for option in options]
    path = nightly.folder / entry.spec
    if entry.spec in shipped_names() and not path.is_file():
        path = locate(Path(entry.spec))
    plan = load_plan(path, overrides, entry.tags)
    if plan.name in names_taken:
        raise UsageError(
            f"An earlier sweep is also named {plan.name}, and their histories would mix. "
            "Give this one `set: {name: ...}`."
        )
    if nightly.file.prepare and plan.spec.prepare and "prepare" not in entry.set:
        raise UsageError(
            f"Both {entry.spec} and {nightly.path.name} have a `prepare`, and a run has only one. "
            "Keep one, or give this sweep its whole command as `set: {prepare: ...}`."
        )
    return plan


def overrides_of(nightly: Nightly, night: Night, entry: Entry, plan: Plan) -> dict[str, Any]:
    file, values = nightly.file, night.labels | {NIGHT: night.night_id}
    overrides: dict[str, Any] = {}
    if file.prepare:
        overrides["prepare"] = placeholders.fill(file.prepare, values)
    if file.python:
        python = os.path.expanduser(placeholders.fill(file.python, values))  # noqa: PTH111
        overrides["python"] = str(nightly.folder / python)
    overrides |= placeholders.fill(file.set | entry.set, values)
    if "each_hardware" not in plan.spec.nodes.model_fields_set:
        overrides["nodes.each_hardware"] = True
    return overrides


def environment_of(nightly: Nightly, night: Night) -> dict[str, str]:
    """For the night's commands. Their output may reach the store, so they get no webhook."""
    env = {"SWEEP_PREPARE_SCOPE": f"{night.nightly}/{night.night_id}"}
    if isinstance(nightly.file.webhook, FromEnvironment):
        env[nightly.file.webhook.env] = ""
    return env


def own_labels(night: Night) -> dict[str, str]:
    return {NIGHT: night.night_id, NIGHTLY: night.nightly}
