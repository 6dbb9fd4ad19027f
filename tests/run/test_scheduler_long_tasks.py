"""How the scheduler packs long tasks, and overlaps their rounds."""

import random
from collections import Counter

import pytest

from orchestrator.model.task import Offer, Task
from tests.performance.simulated_cluster import Simulation, Workload
from tests.run.support import (
    EPYC,
    XEON,
    cases,
    dealt,
    finish_quickly,
    rows,
    scheduler_of,
)


def after_a_long_task(wanted, offer):
    """A scheduler whose cases each had a long first round, and have one round left."""
    first = [rows(Task(case, offer.hardware, 0))[0] | {"duration_s": 10} for case in wanted]
    return scheduler_of(wanted, 2, [[row] for row in first], a=[offer])


def test_long_tasks_do_not_queue_on_a_node_while_another_might_come_free():
    assert len(dealt(after_a_long_task(cases(100), XEON))) == 4


def test_a_few_quick_tasks_among_the_first_do_not_get_long_ones_queued():
    scheduler = scheduler_of(cases(1000), a=[XEON])
    finish_quickly(scheduler, dealt(scheduler)[:2])
    assert dealt(scheduler) == []


def test_short_tasks_are_stocked_after_the_first_ones_however_wide_they_are():
    scheduler = scheduler_of(cases(1000, threads=64), a=[Offer("cpu", "xeon", 64)])
    finish_quickly(scheduler, dealt(scheduler))
    assert len(dealt(scheduler)) == 64


def test_narrow_long_tasks_fill_the_cores_that_wide_ones_leave_and_no_more():
    scheduler = after_a_long_task(cases(2, threads=6) + cases(20), EPYC)
    tasks = dealt(scheduler)
    assert [task.case.threads for _, task in tasks] == [6, 1, 1]
    node, wide = tasks[0]
    scheduler.finish(node, wide, [rows(wide)[0] | {"duration_s": 10}])
    assert [task.case.threads for _, task in dealt(scheduler)] == [6]


def test_the_first_round_starts_with_narrow_cases_to_learn_the_most_lengths():
    scheduler = scheduler_of(cases(8, threads=4) + cases(8), a=[XEON])
    assert [task.case.threads for _, task in dealt(scheduler)] == [1] * 8


def test_a_much_longer_case_does_not_leave_its_last_round_to_the_end():
    slow, *others = cases(40)
    scheduler = scheduler_of([slow, *others], a=[Offer("cpu", "xeon", 1)])
    order = []
    while tasks := dealt(scheduler):
        for node, task in tasks:
            took = 100 if task.case == slow else 2
            scheduler.finish(node, task, [rows(task)[0] | {"duration_s": took}])
            order.append(task.case)
    assert len(order) == 120
    assert slow not in order[-40:]


def after_one_slower_case(took_s, others, rounds):
    """A scheduler, and its slower case. Each of the other cases took 10 s in its first round."""
    slow, *usual = cases(1 + others)
    first = [rows(Task(case, "xeon", 0))[0] | {"duration_s": 10} for case in usual]
    scheduler = scheduler_of([slow, *usual], rounds, [[row] for row in first], a=[XEON])
    backlog = scheduler.backlog
    progress = backlog.take(next(need for need in backlog.waiting if need.hardware is None))
    backlog.advance(progress, [rows(progress.task("xeon"))[0] | {"duration_s": took_s}])
    return scheduler, slow


@pytest.mark.parametrize(("took_s", "runs_ahead"), [(13, False), (16, True)])
def test_a_case_that_takes_60_percent_longer_runs_a_round_ahead(took_s, runs_ahead):
    scheduler, slow = after_one_slower_case(took_s, others=100, rounds=3)
    node, task = dealt(scheduler)[0]
    assert (task.case, task.round) == (slow, 1)
    scheduler.finish(node, task, [rows(task)[0] | {"duration_s": took_s}])
    [(_, following)] = dealt(scheduler)
    assert following.round == (2 if runs_ahead else 1)


# On four cores, three more rounds of 30 s and a repeat of one take as long as 480 s of work.
@pytest.mark.parametrize(("others", "rounds"), [(12, [1, 2, 3]), (14, [1])])
def test_a_long_cases_rounds_overlap_once_there_is_no_time_to_repeat_one(others, rounds):
    scheduler, slow = after_one_slower_case(30, others, rounds=4)
    [queue] = scheduler.backlog.waiting.values()
    assert sorted(each.round for each in queue if each.case == slow) == rounds


@pytest.mark.parametrize("widths", [(1, 4, 16), (1, 2, 3, 6, 12)])
def test_uneven_cases_on_simulated_nodes_end_near_the_ideal_time(widths):
    workload = Workload("uneven", 800, widths, median_s=5, sigma=0.7)
    assert 1 <= Simulation(workload, nodes=10, seed=0).run().over_ideal < 1.1


def with_overlapping_rounds():
    """A scheduler whose one unfinished case is very long, and that case's tasks by round."""
    slow, *others = cases(20)
    earlier = [Task(case, "xeon", round_) for case in others for round_ in range(4)]
    recorded = [[rows(task)[0] | {"duration_s": 2}] for task in earlier]
    recorded.append([rows(Task(slow, "xeon", 0))[0] | {"duration_s": 100}])
    scheduler = scheduler_of([slow, *others], 4, recorded, a=[XEON])
    return scheduler, {task.round: task for _, task in dealt(scheduler)}


def recorded_rounds(scheduler, task, status="ok"):
    return [each[0]["round"] for each in scheduler.finish("a", task, rows(task, status))]


def test_a_very_long_cases_later_rounds_overlap_and_are_recorded_in_order():
    scheduler, tasks = with_overlapping_rounds()
    assert [recorded_rounds(scheduler, tasks[n]) for n in (3, 1, 2)] == [[], [1], [2, 3]]
    assert (scheduler.backlog.unfinished, scheduler.backlog.outcomes) == (0, {"ok": 20})


def test_a_round_that_overlapped_a_failure_is_not_recorded():
    scheduler, tasks = with_overlapping_rounds()
    assert recorded_rounds(scheduler, tasks[2], "error") == []
    assert recorded_rounds(scheduler, tasks[1]) == [1, 2]
    assert recorded_rounds(scheduler, tasks[3]) == []
    assert (scheduler.backlog.tasks_left, scheduler.backlog.outcomes["failed"]) == (0, 1)


def test_an_overlapping_round_that_is_lost_runs_again_in_its_turn():
    scheduler, tasks = with_overlapping_rounds()
    assert not scheduler.fault("a", tasks[2])
    assert [recorded_rounds(scheduler, tasks[n]) for n in (3, 1)] == [[], [1]]
    assert dealt(scheduler) == [("a", tasks[2])]
    assert recorded_rounds(scheduler, tasks[2]) == [2, 3]


def test_an_overlapping_round_that_is_lost_through_no_fault_of_its_own_runs_again_at_once():
    scheduler, tasks = with_overlapping_rounds()
    scheduler.fault("a", tasks[2], blameless=True)
    assert dealt(scheduler) == [("a", tasks[2])]
    assert [recorded_rounds(scheduler, tasks[n]) for n in (2, 3, 1)] == [[], [], [1, 2, 3]]


def test_an_overlapping_round_does_not_run_again_once_its_case_has_failed():
    scheduler, tasks = with_overlapping_rounds()
    assert recorded_rounds(scheduler, tasks[1], "error") == [1]
    scheduler.fault("a", tasks[2], blameless=True)
    assert dealt(scheduler) == []


def test_a_few_very_long_cases_do_not_hold_up_the_end():
    workload = Workload("long", 1200, (1, 4, 16), median_s=2, sigma=1.2)
    assert 1 <= Simulation(workload, nodes=20, seed=0).run().over_ideal < 1.1


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_rounds_are_recorded_once_and_in_order_through_faults_and_resumes(seed):
    chance, all_cases, recorded, running = random.Random(seed), cases(24), [], []
    failures = {(case, chance.randrange(1, 6)) for case in all_cases[:2]}
    scheduler = scheduler_of(all_cases, 6, a=[EPYC], b=[EPYC])
    while scheduler.backlog.unfinished:
        running += dealt(scheduler)
        node, task = running.pop(chance.randrange(len(running)))
        if (luck := chance.random()) < 0.02:
            scheduler, running = scheduler_of(all_cases, 6, recorded, a=[EPYC], b=[EPYC]), []
        elif luck < 0.2:
            scheduler.fault(node, task, blameless=True)
        else:
            [row] = rows(task, "error" if (task.case, task.round) in failures else "ok")
            row["duration_s"] = 500 if task.case in all_cases[:4] else 1
            recorded += scheduler.finish(node, task, [row])
    for case in all_cases:
        rounds = [row["round"] for [row] in recorded if row["case_id"] == case.case_id]
        assert rounds == list(range(dict(failures).get(case, 5) + 1))
    assert (scheduler.backlog.tasks_left, scheduler.backlog.waiting) == (0, {})


def test_each_width_gets_nodes_in_proportion_to_its_work():
    nodes = {f"node{n}": [XEON] for n in range(10)}
    scheduler = scheduler_of(cases(400) + cases(400, threads=4), **nodes)
    widths = {(node, task.cores) for node, task in dealt(scheduler)}
    assert Counter(width for _, width in widths) == {1: 2, 4: 8}
