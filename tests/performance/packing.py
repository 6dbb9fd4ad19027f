"""Throughput from one core to all, and what packing does to the times.

python -m tests.performance.packing [--cases-a-core 50] [--repeats 3]

Throughput is that of small cases in three rounds. The whole run includes starting the driver and
templates, which a second core overlaps, so the last round is the fairer figure.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from orchestrator.node.topology import detect_topology
from tests.performance.targets import Targets
from tests.support.project import CORES, Project

BENCHMARK = """
    import torch

    def bench(kib, copy):
        a, b, out = torch.ones(3, kib * 1024 // 12)
        return lambda: torch.add(a, b, out=out)
"""
LEAST_SHARE, MOST_SLOWDOWN = 0.85, 1.15
ROUNDS = 3
SIZES_KIB = [96, 24 * 1024, 192 * 1024]  # within a core's own cache, the shared one, and neither


def run(sizes, copies, measure, prefix=()):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        cases = [{"grid": {"kib": sizes, "copy": list(range(copies))}}]
        project.define(BENCHMARK, {"min_time": 0.1, "warmup": 0.02, **measure}, cases=cases)
        start = time.perf_counter()
        project.submit(prefix=prefix)
        return project.rows(), time.perf_counter() - start


def last_round_rate(rows):
    """No template starts during the last round, so this is the rate of trials alone."""
    last = [row for row in rows if row["round"] == ROUNDS - 1]
    starts = [row["started_at"].timestamp() for row in last]
    ends = [start + row["duration_s"] for start, row in zip(starts, last, strict=True)]
    return len(last) / (max(ends) - min(starts))


def throughput(cases_a_core):
    """Returns the least share of linear."""
    cpus = [str(core.cpu) for core in detect_topology().cores][:CORES]
    rates = {}
    for count in sorted({1, CORES, *(2**n for n in range(CORES.bit_length()))}):
        mask = ["taskset", "-c", ",".join(cpus[:count])]
        rows, seconds = run(SIZES_KIB[:1], cases_a_core * count, {"rounds": ROUNDS}, mask)
        rates[count] = len(rows) / seconds, last_round_rate(rows)
    print("| Cores | Trials a second | Of linear | In the last round | Of linear |")
    print("|--:" * 5 + "|")
    shares = []
    for count, (whole, last) in rates.items():
        shares += [whole / rates[1][0] / count, last / rates[1][1] / count]
        print(f"| {count} | {whole:.1f} | {shares[-2]:.0%} | {last:.1f} | {shares[-1]:.0%} |")
    return min(shares)


def packing(repeats, targets):
    times = {}
    for _ in range(repeats):  # The modes take turns, so that drift falls on all of them.
        for mode in ("never", "auto", "always"):
            for kib in SIZES_KIB:
                rows, _ = run([kib], 3 * CORES, {"packing": mode})
                times.setdefault((mode, kib), []).extend(row["median_s"] for row in rows)
    print("\n| Add, in all | `auto` over `never` | `always` over `never` |\n|--:|--:|--:|")
    for kib in SIZES_KIB:
        never, auto, always = (
            statistics.median(times[mode, kib]) for mode in ("never", "auto", "always")
        )
        print(f"| {kib:,} KiB | {auto / never:.2f} | {always / never:.2f} |")
        target, slowdown = f"`auto` within 15% at {kib:,} KiB", auto / never
        targets.check(target, f"{slowdown:.2f}", is_met=slowdown <= MOST_SLOWDOWN)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure scaling over cores, and packing.")
    parser.add_argument("--cases-a-core", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    least = throughput(options.cases_a_core)
    all_targets = Targets()
    all_targets.check("85% of linear throughput", f"{least:.0%}", is_met=least >= LEAST_SHARE)
    packing(options.repeats, all_targets)
    all_targets.exit()
