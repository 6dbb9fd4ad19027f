"""What the scheduler does when a task faults, or a node is lost or silent."""

from collections import Counter

from tests.run.support import GPU, XEON, cases, dealt, finish_quickly, misfits, rows, scheduler_of


def test_a_lost_nodes_task_moves_and_its_late_result_is_dropped():
    scheduler = scheduler_of(cases(1), a=[XEON], b=[XEON])
    [(first, task)] = dealt(scheduler)
    scheduler.remove_node(first)
    [(second, again)] = dealt(scheduler)
    assert not scheduler.finish(first, task, rows(task))
    assert scheduler.finish(second, again, rows(again))


def test_retries_are_bounded():
    scheduler = scheduler_of(cases(1), a=[XEON])
    assert [scheduler.fault(*dealt(scheduler)[0]) for _ in range(4)] == [False] * 3 + [True]
    assert scheduler.backlog.unfinished == 0


def test_a_case_that_keeps_killing_nodes_fails_and_its_neighbours_do_not():
    killer, *others = cases(20)
    scheduler = scheduler_of([killer, *others], rounds=1)
    given_up = []
    while scheduler.backlog.unfinished:
        scheduler.add_node("a", [XEON])
        while (tasks := dealt(scheduler)) and killer not in [task.case for _, task in tasks]:
            for node, task in tasks:
                scheduler.finish(node, task, rows(task))
        given_up += scheduler.remove_node("a")
    assert [task.case for task in given_up] == [killer]
    assert scheduler.backlog.outcomes == {"ok": 19, "failed": 1}


def test_a_fault_that_no_benchmark_could_cause_is_never_held_against_one():
    scheduler = scheduler_of(cases(1), a=[XEON])
    assert not any(scheduler.fault(*dealt(scheduler)[0], blameless=True) for _ in range(20))


def test_a_case_whose_only_node_was_lost_stays_missing_and_is_not_skipped():
    scheduler = scheduler_of(cases(5, "cuda"), a=[XEON], b=[XEON, GPU])
    dealt(scheduler)
    scheduler.remove_node("b")
    assert (misfits(scheduler), dealt(scheduler), scheduler.demand()) == ([], [], {("cuda", 1): 5})


def test_a_killer_among_many_short_tasks_is_found_without_running_them_all_alone():
    all_cases = cases(1000)
    scheduler = scheduler_of(all_cases, rounds=1, a=[XEON])
    finish_quickly(scheduler, dealt(scheduler))
    tasks, given_up, alone = dealt(scheduler), [], 0
    killer = tasks[100][1].case
    while scheduler.backlog.unfinished:
        alone += len(tasks) == 1
        if killer in [task.case for _, task in tasks]:
            given_up += scheduler.remove_node("a")
            scheduler.add_node("a", [XEON])
        else:
            finish_quickly(scheduler, tasks)
        tasks = dealt(scheduler)
    assert [task.case for task in given_up] == [killer]
    assert scheduler.backlog.outcomes == {"ok": 999, "failed": 1}
    assert alone < 15


def test_a_node_that_takes_a_moved_task_is_still_kept_stocked():
    scheduler = scheduler_of(cases(1000), rounds=1, a=[XEON])
    finish_quickly(scheduler, dealt(scheduler))
    finish_quickly(scheduler, dealt(scheduler)[3:])
    scheduler.add_node("b", [XEON])
    assert scheduler.set_silent(["a"]) == ["a"]
    assert Counter(node for node, _ in dealt(scheduler)) == {"b": 1000 - 8 - 253}


def test_a_silent_nodes_task_moves_and_is_recorded_once():
    scheduler = scheduler_of(cases(1), a=[XEON], b=[XEON])
    [(_, task)] = dealt(scheduler)
    assert scheduler.set_silent(["a"]) == ["a"]
    assert (dealt(scheduler), scheduler.drained_nodes()) == ([("b", task)], [])
    scheduler.set_silent([])
    assert not scheduler.finish("a", task, rows(task))
    assert scheduler.finish("b", task, rows(task))
    assert [node for node, _ in dealt(scheduler)] == ["a"]


def test_a_task_that_may_be_what_silences_nodes_stops_moving():
    scheduler = scheduler_of(cases(1), a=[XEON], b=[XEON], c=[XEON], d=[XEON])
    silent, moved = [], []
    for _ in range(3):
        [(node, task)] = dealt(scheduler)
        silent.append(node)
        moved.append(scheduler.set_silent(silent))
    assert (moved, scheduler.stranded_needs()) == ([["a"], ["b"], []], set())
    assert scheduler.finish("c", task, rows(task))


def test_a_silent_nodes_task_moves_to_a_node_that_joins_later():
    scheduler = scheduler_of(cases(1), a=[XEON])
    [(_, task)] = dealt(scheduler)
    assert scheduler.set_silent(["a"]) == []
    assert [need.device for need in scheduler.stranded_needs()] == ["cpu"]
    scheduler.add_node("b", [XEON])
    assert scheduler.set_silent(["a"]) == ["a"]
    assert dealt(scheduler) == [("b", task)]


def test_a_silent_node_keeps_what_no_other_can_run():
    scheduler = scheduler_of(cases(1, "cuda"), a=[XEON, GPU], b=[XEON])
    [(node, task)] = dealt(scheduler)
    assert scheduler.set_silent([node]) == []
    assert scheduler.finish(node, task, rows(task))


def test_a_node_that_comes_back_with_all_its_tasks_done_is_kept_for_the_next_ones():
    scheduler = scheduler_of(cases(1), a=[XEON])
    [(node, task)] = dealt(scheduler)
    scheduler.set_silent([node])
    scheduler.finish(node, task, rows(task))
    assert dealt(scheduler) == []
    scheduler.set_silent([])
    assert scheduler.drained_nodes() == []
    assert [(node, task.round) for node, task in dealt(scheduler)] == [("a", 1)]
