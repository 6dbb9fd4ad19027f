"""Nights of a small sweep with chosen times, in a real store."""

from datetime import UTC, datetime, timedelta

from orchestrator.history.reading import read_history
from orchestrator.store.runs import Selection, Store
from tests.support.stored import case, trial, write_run

ARMS = {"arms": {"before": {}, "after": {"env": {"NEW": "1"}}}}


class Nights:
    def __init__(self, folder):
        self.store = Store(folder)
        self._next = datetime(2026, 3, 1, tzinfo=UTC)

    def write(self, trials, **options):
        at, self._next = self._next, self._next + timedelta(days=1)
        return write_run(self.store, trials, at=at, **options)

    def add(self, times, count=1, *, columns=None, **options):
        """`times` is by case. Returns the id of the last run."""
        for _ in range(count):
            trials = [trial(each, time, **(columns or {})) for each, time in times.items()]
            run = self.write(trials, **options)
        return run.run_id

    def rerun(self, run_id, ratios, **options):
        """`ratios` has, for each case, one for each round."""
        trials = [
            trial(each, time, round, arm=arm)
            for each, rounds in ratios.items()
            for round, ratio in enumerate(rounds)
            for arm, time in (("before", 1.0), ("after", ratio))
        ]
        return self.write(trials, labels={"confirms": run_id}, spec=ARMS, **options).run_id

    def read(self, **selection):
        return read_history(self.store, Selection("example", **selection))


def sized(seconds=1.0, count=4, **params):
    return {case(n=n, **params): seconds for n in range(count)}
