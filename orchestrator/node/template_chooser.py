"""Chooses the round whose templates a task uses."""

from orchestrator.model.task import Task


class TemplateChooser:
    """A task uses its own round's, unless it is an extra round of a case that has fallen behind.

    That round's templates have ended by then, and starting them again costs more than the trial.
    Newer ones serve as well, as long as no case uses the same ones twice.
    """

    def __init__(self, least_rounds: int) -> None:
        self._least_rounds = least_rounds
        self._newest = 0
        self._last_by_case: dict[str, tuple[int, int]] = {}  # its round, and the choice

    def choose(self, task: Task) -> int:
        if task.round < self._least_rounds:  # The mean over cases takes these round by round.
            return task.round
        case_id = task.case.case_id
        last_round, last_chosen = self._last_by_case.get(case_id, (None, 0))
        if task.round == last_round:  # The earlier attempt was not recorded.
            return last_chosen
        chosen = max(task.round, self._newest - 1, last_chosen + 1)
        self._last_by_case[case_id] = task.round, chosen
        self._newest = max(self._newest, chosen)
        return chosen
