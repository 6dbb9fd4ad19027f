"""What really ran on each side of a comparison, as the trials recorded it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestrator.analysis.pairs import Contest
from orchestrator.analysis.trials import ArmTrials
from orchestrator.formatting import plural


class _Build(NamedTuple):
    python_path: str
    torch_version: str
    torch_path: str


def describe_builds(contests: Sequence[Contest]) -> dict[str, str]:
    return {
        label: "; ".join(sorted({f"torch {b.torch_version}, {b.python_path}" for b in builds}))
        for label, builds in _builds_by_label(contests).items()
        if builds
    }


def warn_of_shared_torch(contests: Sequence[Contest]) -> list[str]:
    """Two interpreters are meant to be two builds. If they share a torch, A/B is really A/A."""
    builds = _builds_by_label(contests)
    warnings = []
    for contest in contests:
        before, after = builds[contest.baseline_label], builds[contest.new_label]
        shared = {build.torch_path for build in before} & {build.torch_path for build in after}
        if shared and {b.python_path for b in before}.isdisjoint(b.python_path for b in after):
            warnings.append(
                f"{contest.baseline_label} and {contest.new_label} have different interpreters "
                f"but loaded the same torch, from {min(shared)}."
            )
    return warnings


def warn_of_sequential_pairs(contests: Iterable[Contest]) -> list[str]:
    cases = {
        pair.case.case_id
        for contest in contests
        for pair in contest.pairs
        if any(row["pairing"] == "sequential" for row in pair.new.timed.values())
    }
    if not cases:
        return []
    return [
        f"The arms of {plural(len(cases), 'case')} ran back to back rather than interleaved, "
        "which cancels less noise."
    ]


def warn_of_changed_methods(contests: Iterable[Contest]) -> list[str]:
    def methods(side: ArmTrials) -> set[str]:
        return {row["device_method"] for row in side.timed.values() if row["timer"] == "device"}

    cases = {
        pair.case.case_id
        for contest in contests
        for pair in contest.pairs
        if len(methods(pair.baseline) | methods(pair.new)) > 1
    }
    if not cases:
        return []
    return [
        f"The `device_method` differs among the trials of {plural(len(cases), 'case')}, such as "
        f"{min(cases)}, which alone changes a device time."
    ]


def _builds_by_label(contests: Sequence[Contest]) -> dict[str, set[_Build]]:
    builds = {}
    for contest in contests:
        builds[contest.baseline_label] = _builds(pair.baseline for pair in contest.pairs)
        builds[contest.new_label] = _builds(pair.new for pair in contest.pairs)
    return builds


def _builds(side: Iterable[ArmTrials]) -> set[_Build]:
    seen = {
        (row["python_path"], row["torch_version"], row["torch_path"])
        for trials in side
        for row in trials.timed.values()
    }
    return {_Build(*build) for build in seen if all(build)}
