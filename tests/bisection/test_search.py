"""The search, over made-up times that get the real verdicts."""

import json
import math

import numpy as np
import pytest

from orchestrator.bisection import wording
from orchestrator.bisection.builds import ListedBuilds
from orchestrator.bisection.measuring import settings_of_arm
from orchestrator.bisection.search import BrokenBuild, Search, Step
from orchestrator.model.errors import UsageError
from orchestrator.spec.model import Spec
from tests.analysis.datasets import compare, trial


class Bench:
    """Each case has a time for each build. None is a case that fails there."""

    def __init__(self, broken=(), noisy=None, **times):
        self.times, self.broken, self.noisy = times, broken, noisy or {}
        self.asked = []
        count = len(next(iter(times.values())))
        builds = ListedBuilds([f"b{place}" for place in range(count)])
        search = Search(count, self._compare)
        finding = search.run()
        self.answer = wording.finding_json(finding, search, builds)
        caveats = wording.caveats(finding, search, builds)
        self.words = " ".join([wording.headline(finding, builds), *caveats])

    def _compare(self, before, after, case_ids):
        if after in self.broken:
            raise BrokenBuild
        self.asked.append((before, after, sorted(case_ids)))
        rows = [
            self._trial(name, arm, place, index)
            for name in case_ids or self.times
            for arm, place in (("main", before), ("patched", after))
            for index in range(6)
        ]
        return Step(before, after, f"run-{len(self.asked)}", compare(rows))

    def _trial(self, name, arm, place, index):
        params = json.dumps({"kind": name})
        if (seconds := self.times[name][place]) is None:
            return trial(name, arm, index, None, status="error", params=params)
        scatter = self.noisy.get(place, 1e-4 * (place + 1)) * (-1) ** index
        return trial(name, arm, index, seconds * math.exp(scatter), params=params)


def step_at(place, count=9, size=1.5):
    return [1] * place + [size] * (count - place)


@pytest.mark.parametrize("place", range(1, 9))
def test_a_step_is_found_wherever_it_is_and_confirmed_against_its_predecessor(place):
    bench = Bench(slows=step_at(place), steady=[1] * 9)
    assert (bench.answer["outcome"], bench.answer["build"]) == ("found", f"b{place}")
    assert bench.asked[0] == (0, 8, [])
    assert bench.asked[-1] == (place - 1, place, ["slows"])
    assert len(bench.asked) == 5
    assert bench.words.endswith(f"b{place - 1}, the one before it.")


@pytest.mark.parametrize("last", [1, 0.5])
def test_one_run_shows_that_the_last_build_is_not_slower(last):
    bench = Bench(case=[1, 2, last])
    assert (bench.answer["outcome"], len(bench.asked)) == ("not_slower", 1)


@pytest.mark.parametrize("options", [{"case": [1, 1, None]}, {"case": [1, 1, 2], "noisy": {2: 2}}])
def test_ends_without_a_verdict_are_not_called_the_same(options):
    assert Bench(**options).answer["outcome"] == "inconclusive"


def test_a_broken_build_away_from_the_step_is_skipped():
    answer = Bench(case=step_at(7), broken=[4]).answer
    assert (answer["build"], answer["skipped"]) == ("b7", ["b4"])


@pytest.mark.parametrize(
    "options",
    [
        {"case": step_at(4), "broken": [3, 4]},
        {"case": [1, 1, 1, None, None, 2, 2, 2, 2]},
        {"case": step_at(4), "noisy": {3: 2, 4: 2}},
    ],
    ids=["broken", "failing", "noisy"],
)
def test_skipped_builds_at_the_step_leave_a_range_and_no_name(options):
    bench = Bench(**options)
    assert (bench.answer["outcome"], bench.answer["build"]) == ("range", None)
    assert bench.answer["candidates"] == ["b3", "b4", "b5"]
    assert "one of b3, b4, b5" in bench.words


def test_an_inconclusive_build_that_is_well_short_of_the_slowdown_is_passed_with_a_warning():
    bench = Bench(case=step_at(7), noisy={4: 0.05})
    assert bench.answer["build"] == "b7"
    assert "Not every case had a verdict in b4" in bench.words


def test_a_gradual_slowdown_names_no_build():
    bench = Bench(case=1.012 ** np.arange(30))
    assert (bench.answer["outcome"], bench.answer["build"]) == ("unconfirmed", None)
    assert "gradual" in bench.words


def test_a_step_is_found_beyond_a_slowdown_that_crept_in():
    bench = Bench(case=[1, 1.012, 1.024, 1.024, 1.024, 1.024, 2, 2])
    assert bench.answer["build"] == "b6"
    assert "b2 measured slower than b0, but no single step" in bench.words


def test_the_first_of_several_steps_is_named_with_what_it_leaves_unexplained():
    twice = np.multiply(step_at(2, size=1.1), step_at(6))
    bench = Bench(once=step_at(2), twice=twice, later=step_at(7, size=3))
    assert (bench.answer["build"], bench.answer["unexplained"]) == ("b2", ["later", "twice"])
    assert "search again from b2 on" in bench.words


def test_only_the_worst_of_many_slower_cases_are_followed():
    bench = Bench(**{f"c{number:02}": [1, 1, 2 + number] for number in range(40)})
    assert bench.asked[1][2] == [f"c{number:02}" for number in range(4, 40)]
    assert "Of the 40 slower cases" in bench.words


def test_a_search_takes_the_settings_of_the_arm_that_is_named():
    arms = {"eager": {"python": "a"}, "fused": {"params": {"fused": True}}}
    spec = Spec.model_validate({"benchmark": "fft", "arms": arms})
    assert settings_of_arm(spec, "fused") == {"env": {}, "params": {"fused": True}}
    for name, message in ((None, "--arm: eager, fused"), ("fussed", "no arm `fussed`")):
        with pytest.raises(UsageError, match=message):
            settings_of_arm(spec, name)
