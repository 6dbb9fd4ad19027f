"""Decides, round by round, which cases of a run with arms need more rounds."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.analysis.estimate import (
    ERROR_RATE,
    estimate_paired,
    is_timed,
    judge,
    plan_looks,
    round_log_ratio,
)
from orchestrator.model.comparison import Verdict
from orchestrator.model.row import Row


@dataclass(slots=True)
class _Progress:
    log_ratios_by_arm: "list[array[float]]"
    discoveries: int = 0


class StoppingRule:
    """Stops a case once every arm has a verdict that the final comparison will repeat.

    `case_count` counts a case once for each kind of hardware that it runs on.
    """

    def __init__(self, rounds: int, max_rounds: int, margin: float, case_count: int) -> None:
        self._looks = plan_looks(rounds, max_rounds)
        self._margin = margin
        self._case_count = case_count
        self._progress: dict[tuple[str, str | None], _Progress] = {}
        self._discoveries = 0

    def record(self, case_id: str, rows: Sequence[Row]) -> bool:
        """Take a round's ok rows, baseline first, and say whether the case needs another."""
        baseline, *others = rows
        key = (case_id, baseline["hardware"])
        if key not in self._progress:
            self._progress[key] = _Progress([array("d") for _ in others])
        progress = self._progress[key]
        # A replay in another order may stop a case that in fact went on.
        self._discoveries -= progress.discoveries
        progress.discoveries = 0

        if all(map(is_timed, rows)):
            for log_ratios, row in zip(progress.log_ratios_by_arm, others, strict=True):
                log_ratios.append(round_log_ratio(baseline, row))
        count = len(progress.log_ratios_by_arm[0])
        is_last = max(count, baseline["round"] + 1) >= self._looks[-1]
        if count not in self._looks:
            return not is_last

        estimates = [estimate_paired(arm, len(self._looks)) for arm in progress.log_ratios_by_arm]
        # Benjamini-Hochberg's threshold if no running case were to become a discovery. The final
        # threshold can only be higher, so what is significant now stays so.
        threshold = ERROR_RATE * (self._discoveries + 1) / (self._case_count * len(others))
        verdicts = [
            judge(estimate, significant=estimate.p_value <= threshold, margin=self._margin)
            for estimate in estimates
        ]
        if Verdict.INCONCLUSIVE in verdicts and not is_last:
            return True
        progress.discoveries = sum(estimate.p_value <= threshold for estimate in estimates)
        self._discoveries += progress.discoveries
        return False
