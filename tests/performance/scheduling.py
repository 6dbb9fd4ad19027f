"""Prints how near the scheduler comes to the ideal finishing time, and how fast it takes trials.

python -m tests.performance.scheduling [--nodes 1000] [--seed 0]

The ideal is the larger of two bounds that no schedule can beat: the trials' core-seconds over all
cores, and a case's first round followed by its longest, since the later ones may overlap. Neither
allows for dead nodes or the work that they lose. Starting templates is not simulated.

It fails if a workload is over 10% late. One so short that noticing a dead node takes 10% of its
ideal cannot be held to that, and is only printed.
"""

import argparse
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from orchestrator.model.case import Case
from orchestrator.model.task import Offer, Task
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import Scheduler
from tests.performance.simulated_cluster import NOTICE_DEATH_S, ROUNDS, Simulation, Workload
from tests.performance.stored_runs import agent_rows, new_run

TARGET = 1.10
# The counts are for 1,000 nodes.
WORKLOADS = [
    Workload("threads 1, 4, 16", 60_000, (1, 4, 16), median_s=5, sigma=0.7),
    Workload("threads 1, 2, 3, 6, 12", 80_000, (1, 2, 3, 6, 12), median_s=5, sigma=0.7),
    Workload("one thread, 4-core nodes", 80_000, (1,), median_s=5, sigma=0.7, cores=4),
    Workload("a few very long cases", 60_000, (1, 4, 16), median_s=2, sigma=1.2),
    Workload("a short run", 10_000, (1, 4, 16), median_s=5, sigma=0.7),
]


def print_finishing_times(nodes, seed):
    print("| Workload | Trials | Work bound | Chain bound | Finished | Over ideal | Wall | CPU |")
    print("|---|" + "--:|" * 7)
    ratios = []
    for workload in WORKLOADS:
        wall, cpu = time.perf_counter(), time.process_time()
        scaled = workload._replace(cases=workload.cases * nodes // 1000)
        outcome = Simulation(scaled, nodes, seed).run()
        if (TARGET - 1) * outcome.ideal_s > NOTICE_DEATH_S:
            ratios.append(outcome.over_ideal)
        print(
            f"| {workload.name} | {outcome.trials:,} | {outcome.work_bound_s:.0f} s "
            f"| {outcome.chain_bound_s:.0f} s | {outcome.finished_s:.0f} s "
            f"| {outcome.over_ideal - 1:.1%} | {time.perf_counter() - wall:.0f} s "
            f"| {time.process_time() - cpu:.0f} s |",
            flush=True,
        )
    return max(ratios, default=1)


def coordinate(store, nodes, results_a_turn, trials):
    """Returns the wall and CPU seconds for that many trials, while every node is kept stocked."""
    offer = Offer("cpu", "simulated", 16)
    count = 2 * nodes * offer.capacity + trials
    cases = [Case.of("b", f'{{"dtype":"float32","n":{n}}}', "cpu", 1) for n in range(count)]
    backlog = Backlog(cases, RoundRule(ROUNDS, lambda _, rows: rows[0]["round"] + 1 < ROUNDS), 0)
    scheduler, recorder = Scheduler(backlog), Recorder(*new_run(store), backlog)
    for node in range(nodes):
        scheduler.add_node(f"node{node}", [offer])
    running: deque[tuple[str, Task]] = deque()

    def deal():
        running.extend((node, task) for node, shard in scheduler.shards() for task in shard)

    deal()
    results = agent_rows()
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(trials // results_a_turn):
        for _ in range(results_a_turn):
            node, task = running.popleft()
            place = {"node": node, "hardware": task.hardware, "round": task.round}
            rows = recorder.label(task.case, [next(results)], place)
            for finished in scheduler.finish(node, task, rows):
                recorder.add(finished)
        deal()
        recorder.flush()
    return time.perf_counter() - wall, time.process_time() - cpu


def print_throughput(nodes):
    print("\n| Results a turn, and so an fsync | Trials a second | Trials a CPU second |")
    print("|--:|--:|--:|")
    for results_a_turn, trials in ((1, 2_000), (10, 10_000), (100, 30_000)):
        with tempfile.TemporaryDirectory() as store:
            wall, cpu = coordinate(Path(store), nodes, results_a_turn, trials)
        print(f"| {results_a_turn} | {trials / wall:,.0f} | {trials / cpu:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run the scheduler over simulated nodes.")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    worst = print_finishing_times(options.nodes, options.seed)
    print_throughput(options.nodes)
    if worst > TARGET:
        sys.exit(f"Missed: a workload finished over {TARGET - 1:.0%} later than the ideal.")
