"""Which round's templates a task uses."""

import random

import pytest

from orchestrator.model.task import Task
from orchestrator.node.template_chooser import TemplateChooser
from tests.support.stored import case


def chooser(least_rounds=6):
    choose = TemplateChooser(least_rounds).choose
    return lambda n, round_: choose(Task(case(n=n), "xeon", round_))


def test_a_case_that_has_fallen_behind_uses_templates_that_are_still_running():
    choose = chooser()
    assert [choose(0, round_) for round_ in range(6, 12)] == [6, 7, 8, 9, 10, 11]
    assert [choose(1, round_) for round_ in range(6, 9)] == [10, 11, 12]


def test_the_rounds_that_every_case_has_keep_their_own_templates():
    choose = chooser()
    choose(0, 20)
    assert [choose(1, round_) for round_ in range(6)] == [0, 1, 2, 3, 4, 5]


def test_a_round_that_is_tried_again_keeps_its_templates():
    choose = chooser()
    choose(0, 11)
    assert [choose(1, round_) for round_ in (6, 6, 6, 7)] == [10, 10, 10, 11]


@pytest.mark.parametrize("seed", range(10))
def test_no_case_uses_the_same_templates_twice(seed):
    choose, used = chooser(), {n: [] for n in range(5)}
    for n in random.Random(seed).choices(range(5), weights=range(1, 6), k=200):
        used[n].append(choose(n, len(used[n])))
    assert all(len(set(rounds)) == len(rounds) for rounds in used.values())
