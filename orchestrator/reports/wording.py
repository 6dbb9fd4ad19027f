"""The phrases and the choice of cases that every report shares. All of it is plain text."""

import json
from collections.abc import Callable, Iterable

from orchestrator.model.comparison import (
    ArmComparison,
    CaseResult,
    Comparison,
    Estimate,
    ObservedCase,
    Verdict,
)
from orchestrator.model.formatting import format_params, params_to_show, plural

# Run id, case id and arm to a `sweep repro` command.
Repro = Callable[[str, str, str], str]

OUTCOMES = ("slower", "faster", "same", "inconclusive", "failed", "skipped")


class CaseLabels:
    """Names a case by what sets it apart, leaving out what all the cases share."""

    def __init__(self, comparison: Comparison) -> None:
        results = [result for arm in comparison.arms for result in arm.results]
        cases = [*(result.case for result in results), *comparison.added, *comparison.removed]
        settings = [
            {(name, json.dumps(value)) for name, value in _settings(case).items()} for case in cases
        ]
        self._shared = {name for name, _ in set.intersection(*settings)}
        kinds = {(result.case.device, result.hardware) for result in results if result.hardware}
        self._names_hardware = len(kinds) > len(dict(kinds))

    def of_case(self, case: ObservedCase) -> str:
        settings = _settings(case)
        distinct = {name: value for name, value in settings.items() if name not in self._shared}
        return format_params(distinct or settings)

    def of_result(self, result: CaseResult) -> str:
        where = f" on {result.hardware}" if self._names_hardware and result.hardware else ""
        return self.of_case(result.case) + where


def title(arm: ArmComparison) -> str:
    return f"{arm.new_label} against {arm.baseline_label}"


def outcome_counts(arm: ArmComparison) -> list[tuple[str, int]]:
    counts = arm.counts
    return [(outcome, counts[outcome]) for outcome in OUTCOMES if counts[outcome]]


def mean_lines(arm: ArmComparison) -> list[str]:
    return [
        f"Geometric mean {format_ratio(mean.estimate)} ({format_interval(mean.estimate)}) "
        f"over {plural(mean.case_count, 'case')} on {mean.hardware}"
        for mean in arm.means
        if mean.case_count > 1
    ]


def legend(comparison: Comparison) -> str:
    return (
        "Ratios are new time over baseline time, with 95% intervals. "
        f"The margin is {comparison.margin * 100:g}%."
    )


def format_ratio(estimate: Estimate | None) -> str:
    return f"{_format_factor(estimate.ratio)}x" if estimate else ""


def format_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return " to ".join(map(_format_factor, estimate.interval or ())) or "no interval"


def extremes(arm: ArmComparison, count: int) -> list[CaseResult]:
    """The worst and the best cases. Without a verdict that way, the highest or lowest ratio."""
    measured = [result for result in arm.results if result.estimate]
    worst = with_outcome(arm, Verdict.SLOWER)[:count] or measured[:1]
    best = with_outcome(arm, Verdict.FASTER)[-count:] or measured[-1:]
    chosen = {id(result) for result in (*worst, *best)}
    return [result for result in measured if id(result) in chosen]


def with_outcome(arm: ArmComparison, outcome: str) -> list[CaseResult]:
    return [result for result in arm.results if result.outcome == outcome]


def case_changes(comparison: Comparison) -> Iterable[tuple[str, list[ObservedCase]]]:
    for heading, cases in (
        ("Newly failing", comparison.newly_failing),
        ("Newly skipped", comparison.newly_skipped),
        ("Added", comparison.added),
        ("Removed", comparison.removed),
    ):
        if cases:
            yield f"{heading}: {plural(len(cases), 'case')}", list(cases)


def repro_command(result: CaseResult, repro: Repro) -> str:
    return repro(result.subject.run_id, result.case.case_id, result.subject.arm)


def remark(result: CaseResult) -> str:
    """Why a case has no ratio, or why to doubt the one it has."""
    if result.flags:
        return f"flagged: {', '.join(result.flags)}"
    return result.message.partition("\n")[0]


def one_line(text: str, limit: int | None = None) -> str:
    """Without line breaks or control characters, which could restyle a terminal."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def _format_factor(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= value < 10 else f"{value:.3g}"


def _settings(case: ObservedCase) -> dict[str, object]:
    return {**params_to_show(case.params), "device": case.device, "threads": case.threads}
