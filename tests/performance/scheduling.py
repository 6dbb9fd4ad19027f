"""Prints how near the scheduler comes to the ideal finishing time.

python -m tests.performance.scheduling [--nodes 1000] [--seed 0] [--short-runs 10]

No schedule can beat the two plain bounds: the trials' core-seconds over all cores, and a case's
first round followed by its longest, since the later ones may overlap. The second is out of reach
for two reasons. Nobody knows which cases are long until they have run, so a long one waits its turn
in the first round. And a trial whose node dies must start again. The tight bound adds that wait, as
if packing were perfect, and the time that the lost trial had run.

The ideal is the larger of the work bound and the tight bound. Starting templates is not simulated.

It fails if any workload is over 10% late. A short run's end depends on luck, so it gets several
seeds.

Nodes have 16 cores, or 4 in one workload. Cases have 6 rounds and log-normal durations, and 2% of
them fail. Twenty nodes die: each one's work moves after 5 s, and it is replaced after 60 s.
"""

import argparse
import sys
import time

from tests.performance.simulated_cluster import Simulation, Workload

TARGET = 1.10
# The counts are for 1,000 nodes.
WORKLOADS = [
    Workload("threads 1, 4, 16", 60_000, (1, 4, 16), median_s=5, sigma=0.7),
    Workload("threads 1, 2, 3, 6, 12", 80_000, (1, 2, 3, 6, 12), median_s=5, sigma=0.7),
    Workload("one thread, 4-core nodes", 80_000, (1,), median_s=5, sigma=0.7, cores=4),
    Workload("a few very long cases", 60_000, (1, 4, 16), median_s=2, sigma=1.2),
]
SHORT_RUN = Workload("a short run", 10_000, (1, 4, 16), median_s=5, sigma=0.7)


def print_finishing_times(nodes, first_seed, short_runs):
    print(
        "| Workload | Trials | Work bound | Chain bound | Tight bound | Finished | Over ideal "
        "| Over the plain bounds | Wall | CPU |"
    )
    print("|---|" + "--:|" * 9)
    ratios = []
    runs = [(each, first_seed) for each in WORKLOADS]
    runs += [(SHORT_RUN, first_seed + more) for more in range(short_runs)]
    for workload, seed in runs:
        wall, cpu = time.perf_counter(), time.process_time()
        scaled = workload._replace(cases=workload.cases * nodes // 1000)
        outcome = Simulation(scaled, nodes, seed).run()
        ratios.append(outcome.over_ideal)
        print(
            f"| {workload.name} | {outcome.trials:,} | {outcome.work_bound_s:.0f} s "
            f"| {outcome.chain_bound_s:.0f} s | {outcome.tight_bound_s:.0f} s "
            f"| {outcome.finished_s:.0f} s | {outcome.over_ideal - 1:.1%} "
            f"| {outcome.over_plain_bounds - 1:.1%} | {time.perf_counter() - wall:.0f} s "
            f"| {time.process_time() - cpu:.0f} s |",
            flush=True,
        )
    return max(ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run the scheduler over simulated nodes.")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--short-runs", type=int, default=10)
    options = parser.parse_args()
    worst = print_finishing_times(options.nodes, options.seed, options.short_runs)
    if worst > TARGET:
        sys.exit(f"Missed: a workload finished over {TARGET - 1:.0%} later than the ideal.")
