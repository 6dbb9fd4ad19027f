"""Chooses the round whose templates a task uses."""

from orchestrator.model.task import Task


class TemplateRounds:
    """A task uses its own round's, unless it is an extra round of a case that has fallen behind.

    That round's templates have ended by then, and starting them again costs more than the trial.
    Newer ones serve as well, as long as no case uses the same ones twice.
    """

    def __init__(self, least_rounds: int) -> None:
        self._least_rounds = least_rounds
        self._newest = 0
        self._last_by_case: dict[str, int] = {}

    def choose(self, task: Task) -> int:
        if task.round < self._least_rounds:  # The mean over cases takes these round by round.
            return task.round
        case_id = task.case.case_id
        chosen = max(task.round, self._newest - 1, self._last_by_case.get(case_id, 0) + 1)
        self._last_by_case[case_id] = chosen
        self._newest = max(self._newest, chosen)
        return chosen
