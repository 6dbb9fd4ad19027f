"""Describes the builds on each side of a comparison, and warns of doubtful set-ups."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from orchestrator.analysis.pairs import ArmPairs, Pair
from orchestrator.analysis.trials import ArmTrials
from orchestrator.model.build import Installation, describe_builds
from orchestrator.model.formatting import plural


def describe_sides(compared: Sequence[ArmPairs]) -> dict[str, str]:
    names = describe_builds(_installations_by_label(compared))
    return {label: "; ".join(sorted(each)) for label, each in names.items() if each}


def warn_of_shared_torch(compared: Sequence[ArmPairs]) -> Iterator[str]:
    """Warns if two interpreters loaded one torch, so that nothing was compared."""
    builds = _installations_by_label(compared)
    for arm_pairs in compared:
        before, after = builds[arm_pairs.baseline_label], builds[arm_pairs.new_label]
        shared = {build.torch_path for build in before} & {build.torch_path for build in after}
        if shared and {b.python_path for b in before}.isdisjoint(b.python_path for b in after):
            yield (
                f"{arm_pairs.baseline_label} and {arm_pairs.new_label} have different interpreters "
                f"but loaded the same torch, from {min(map(str, shared))}."
            )


def warn_of_sequential_pairs(compared: Iterable[ArmPairs]) -> Iterator[str]:
    def is_sequential(pair: Pair) -> bool:
        return any(row["pairing"] == "sequential" for row in pair.new.timed.values())

    if cases := _cases_where(is_sequential, compared):
        yield (
            f"The arms of {plural(len(cases), 'case')} ran back to back rather than interleaved, "
            "which cancels less noise. Arms do so if they have workers, or do not fit together."
        )


def warn_of_changed_methods(compared: Iterable[ArmPairs]) -> Iterator[str]:
    def has_two_methods(pair: Pair) -> bool:
        rows = [*pair.baseline.timed.values(), *pair.new.timed.values()]
        return len({row["device_method"] for row in rows if row["timer"] == "device"}) > 1

    if cases := _cases_where(has_two_methods, compared):
        yield (
            f"The `device_method` differs among the trials of {plural(len(cases), 'case')}, "
            f"such as {min(cases)}, which alone changes a device time."
        )


def _cases_where(test: Callable[[Pair], bool], compared: Iterable[ArmPairs]) -> set[str]:
    return {pair.case.case_id for arm in compared for pair in arm.pairs if test(pair)}


def _installations_by_label(compared: Sequence[ArmPairs]) -> dict[str, set[Installation]]:
    builds = {}
    for arm_pairs in compared:
        builds[arm_pairs.baseline_label] = _installations(pair.baseline for pair in arm_pairs.pairs)
        builds[arm_pairs.new_label] = _installations(pair.new for pair in arm_pairs.pairs)
    return builds


def _installations(side: Iterable[ArmTrials]) -> set[Installation]:
    seen = {Installation.of(row) for trials in side for row in trials.timed.values()}
    return {each for each in seen if each.python_path and each.torch_path}
