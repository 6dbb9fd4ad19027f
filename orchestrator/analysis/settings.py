"""What the specs behind a comparison say that its rows do not."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import format_params

Spec = Mapping[str, Any]
_FILES_NAMED = 3


def differing_settings(baseline: Spec, new: Spec) -> Iterator[str]:
    """Warnings for two runs that were set up differently. Raises if they timed different things."""
    on_gpus = (set(baseline["devices"]) - {"cpu"}) & set(new["devices"])
    for key in ("gpu_time", "cold_l2", "min_time", "warmup", "packing"):
        before, after = baseline["measure"][key], new["measure"][key]
        before, after = ("unset" if each is None else each for each in (before, after))
        difference = f"The runs differ in `measure.{key}` ({before}, then {after})"
        if before != after and key not in ("gpu_time", "cold_l2"):
            yield f"{difference}, which alone can change a time."
        elif before != after and on_gpus:
            raise UsageError(f"{difference}, so their GPU times do not compare.")
    for key in ("env", "seed"):
        if baseline[key] != new[key]:
            yield f"The runs differ in `{key}`."
    for name, arm in new["arms"].items():
        for key in ("env", "params"):
            if baseline["arms"].get(name, arm)[key] != arm[key]:
                yield f"The runs differ in `arms.{name}.{key}`."


def differing_files(baseline: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """Warns of files whose name or digest differs. Each night may have its own folder."""
    before, after = ({(PurePath(p).name, d) for p, d in side.items()} for side in (baseline, new))
    if names := sorted({name for name, _ in before ^ after}):
        rest = len(names) - _FILES_NAMED
        listed = ", ".join(names[:_FILES_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
        yield f"The benchmark's files differ between the runs: {listed}."


def replaced_params(spec: Spec, case_params: set[str]) -> Iterator[str]:
    for name, arm in spec["arms"].items():
        if replaced := {key: value for key, value in arm["params"].items() if key in case_params}:
            yield f"Arm {name} ran with {format_params(replaced)}, whatever a case's label says."
