import random
from collections import Counter

import pytest

from orchestrator.case import Case
from orchestrator.node.messages import Offer
from orchestrator.run.scheduler import RoundRule, Scheduler


def cases(count, device="cpu", threads=1):
    return [Case.of("b", f'{{"n":{n}}}', device, threads) for n in range(count)]


def scheduler_of(all_cases, rounds=3, recorded=(), **nodes):
    rule = RoundRule(rounds, lambda _, rows: rows[0]["round"] + 1 < rounds)
    scheduler = Scheduler(all_cases, rule, 0, recorded)
    for name, offers in nodes.items():
        scheduler.add_node(name, offers)
    return scheduler


def rows(task, status="ok"):
    return [
        {
            "case_id": task.case.case_id,
            "round": task.round,
            "hardware": task.hardware,
            "status": status,
        }
    ]


def dealt(scheduler):
    return [(node, task) for node, shard in scheduler.shards() for task in shard]


def drain(scheduler):
    done = []
    while tasks := dealt(scheduler):
        for node, task in tasks:
            assert scheduler.finish(node, task, rows(task))
        done += tasks
    return done


XEON, EPYC, GPU = Offer("cpu", "xeon", 4), Offer("cpu", "epyc", 8), Offer("cuda", "h100", 1)


def test_a_few_cases_are_spread_over_the_nodes():
    assert Counter(node for node, _ in dealt(scheduler_of(cases(4), a=[XEON], b=[XEON]))) == {
        "a": 2,
        "b": 2,
    }


def test_a_node_gets_only_what_it_has_room_for():
    scheduler = scheduler_of(cases(100), a=[XEON])
    assert len(dealt(scheduler)) == 8
    assert not dealt(scheduler)


def test_cases_go_only_where_they_fit_and_the_rest_are_named():
    wanted = cases(2, "cuda") + cases(2, threads=8) + cases(1, threads=9)
    scheduler = scheduler_of(wanted, a=[XEON, GPU], b=[EPYC])
    assert scheduler.drop_misfits() == [
        (wanted[-1], "needs 9 physical cores, and no node offers more than 8")
    ]
    assert {(node, task.case.device) for node, task in drain(scheduler)} == {
        ("a", "cuda"),
        ("b", "cpu"),
    }


def test_a_failed_case_gets_no_further_rounds():
    scheduler = scheduler_of(cases(1), a=[XEON])
    [(node, task)] = dealt(scheduler)
    scheduler.finish(node, task, rows(task, "error"))
    assert (scheduler.unfinished, scheduler.tasks_left, dealt(scheduler)) == (0, 0, [])


def test_a_lost_nodes_task_moves_and_its_late_result_is_dropped():
    scheduler = scheduler_of(cases(1), a=[XEON], b=[XEON])
    [(first, task)] = dealt(scheduler)
    scheduler.remove_node(first)
    [(second, again)] = dealt(scheduler)
    assert not scheduler.finish(first, task, rows(task))
    assert scheduler.finish(second, again, rows(again))


def test_retries_are_bounded():
    scheduler = scheduler_of(cases(1), a=[XEON])
    assert [scheduler.fault(*dealt(scheduler)[0]) for _ in range(3)] == [False, False, True]
    assert scheduler.unfinished == 0


def test_a_node_is_drained_once_no_unfinished_case_could_use_it():
    scheduler = scheduler_of(cases(1, threads=8), a=[XEON], b=[EPYC], c=[EPYC])
    dealt(scheduler)
    assert scheduler.drained_nodes() == ["a"]


def test_recorded_rounds_are_not_run_again_and_keep_their_hardware():
    first = scheduler_of(cases(1), a=[EPYC])
    recorded = [rows(task) for _, task in dealt(first)]
    resumed = scheduler_of(cases(1), recorded=recorded, a=[XEON], b=[EPYC])
    assert [(node, task.round) for node, task in drain(resumed)] == [("b", 1), ("b", 2)]


@pytest.mark.parametrize("seed", range(10))
def test_in_any_order_of_events_each_trial_runs_once_on_one_kind_of_hardware(seed):
    chance = random.Random(seed)
    nodes = {"a": [XEON], "b": [XEON, GPU], "c": [EPYC], "d": [EPYC]}
    scheduler = scheduler_of(cases(30) + cases(9, threads=4) + cases(5, "cuda"), **nodes)
    running, done = [], []
    while scheduler.unfinished:
        running += dealt(scheduler)
        node, task = running.pop(chance.randrange(len(running)))
        if len(done) == 40:
            scheduler.remove_node("d")
        if scheduler.finish(node, task, rows(task)):
            done.append(task)
    assert len({(task.case, task.round) for task in done}) == len(done) == 44 * 3
    assert len({(task.case, task.hardware) for task in done}) == 44
    assert scheduler.tasks_left == 0
