"""What really ran on each side of a comparison, as the trials recorded it."""

from collections.abc import Iterable, Sequence

from orchestrator.analysis.pairs import ArmPairs
from orchestrator.analysis.trials import ArmTrials
from orchestrator.model.build import Installation, describe_builds
from orchestrator.model.formatting import plural


def describe_sides(compared: Sequence[ArmPairs]) -> dict[str, str]:
    names = describe_builds(_installations_by_label(compared))
    return {label: "; ".join(sorted(each)) for label, each in names.items() if each}


def warn_of_shared_torch(compared: Sequence[ArmPairs]) -> list[str]:
    """Two interpreters are meant to be two builds. If they share a torch, A/B is really A/A."""
    builds = _installations_by_label(compared)
    warnings = []
    for arm_pairs in compared:
        before, after = builds[arm_pairs.baseline_label], builds[arm_pairs.new_label]
        shared = {build.torch_path for build in before} & {build.torch_path for build in after}
        if shared and {b.python_path for b in before}.isdisjoint(b.python_path for b in after):
            warnings.append(
                f"{arm_pairs.baseline_label} and {arm_pairs.new_label} have different interpreters "
                f"but loaded the same torch, from {min(map(str, shared))}."
            )
    return warnings


def warn_of_sequential_pairs(compared: Iterable[ArmPairs]) -> list[str]:
    cases = {
        pair.case.case_id
        for arm_pairs in compared
        for pair in arm_pairs.pairs
        if any(row["pairing"] == "sequential" for row in pair.new.timed.values())
    }
    if not cases:
        return []
    return [
        f"The arms of {plural(len(cases), 'case')} ran back to back rather than interleaved, "
        "which cancels less noise."
    ]


def warn_of_changed_methods(compared: Iterable[ArmPairs]) -> list[str]:
    def methods(side: ArmTrials) -> set[str]:
        return {row["device_method"] for row in side.timed.values() if row["timer"] == "device"}

    cases = {
        pair.case.case_id
        for arm_pairs in compared
        for pair in arm_pairs.pairs
        if len(methods(pair.baseline) | methods(pair.new)) > 1
    }
    if not cases:
        return []
    return [
        f"The `device_method` differs among the trials of {plural(len(cases), 'case')}, such as "
        f"{min(cases)}, which alone changes a device time."
    ]


def _installations_by_label(compared: Sequence[ArmPairs]) -> dict[str, set[Installation]]:
    builds = {}
    for arm_pairs in compared:
        builds[arm_pairs.baseline_label] = _installations(pair.baseline for pair in arm_pairs.pairs)
        builds[arm_pairs.new_label] = _installations(pair.new for pair in arm_pairs.pairs)
    return builds


def _installations(side: Iterable[ArmTrials]) -> set[Installation]:
    seen = {Installation.of(row) for trials in side for row in trials.timed.values()}
    return {each for each in seen if each.python_path and each.torch_path}
