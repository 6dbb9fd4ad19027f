"""Estimates a run's time left, from the core-seconds that it has used and those still to come."""

from collections import Counter


class Forecast:
    def __init__(self) -> None:
        self.round_cost_s = 0.0  # of starting a round's templates on every node
        self._spent_s = 0.0
        self._recurring_s = 0.0
        self._tasks = 0
        self._rounds_begun: set[int] = set()
        self._known_s = 0.0
        self._unknown_tasks = 0
        self._unknown_cases = 0
        self._rounds_left: Counter[int] = Counter()  # cases, by how many they have left

    def count(self, rounds: int, cost_s: float, sign: int) -> None:
        """Adds a case's remaining rounds to the work that is left, or with -1 takes them away.

        `cost_s` is the core-seconds for a round, or 0 until the case has had one.
        """
        if cost_s:
            self._known_s += sign * rounds * cost_s
        else:
            self._unknown_tasks += sign * rounds
            self._unknown_cases += sign
        self._rounds_left[rounds] += sign

    def spend(self, round_: int, cost_s: float, recurring_s: float) -> None:
        """Records a task. `recurring_s` is the part of its cost that later rounds have too."""
        self._spent_s += cost_s
        self._recurring_s += recurring_s
        self._tasks += 1
        self._rounds_begun.add(round_)

    @property
    def work_left_s(self) -> float:
        """The core-seconds of the unfinished cases' remaining rounds."""
        first_s = self._unknown_cases * self._spent_s
        later_s = (self._unknown_tasks - self._unknown_cases) * self._recurring_s
        return self._known_s + (first_s + later_s) / max(self._tasks, 1)

    def seconds_left(self, elapsed_s: float) -> float | None:
        """Assumes that the cores stay as busy as they have been. It is None at first."""
        if not self._spent_s:
            return None
        # The next round's templates may or may not have started.
        rounds_left = max(+self._rounds_left, default=0.5) - 0.5
        # The first round's templates had started before the clock did.
        spent_s = self._spent_s + (len(self._rounds_begun) - 0.5) * self.round_cost_s
        return elapsed_s * (self.work_left_s + rounds_left * self.round_cost_s) / spent_s
