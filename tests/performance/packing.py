"""Throughput from one core to all, and what packing does to the times.

python -m tests.performance.packing
"""

import statistics
import tempfile
import time
from pathlib import Path

from orchestrator.node.topology import detect_topology
from tests.support.project import CORES, Project

BENCHMARK = """
    import torch

    def bench(kib, copy):
        a, b, out = torch.ones(3, kib * 1024 // 12)
        return lambda: torch.add(a, b, out=out)
"""
SIZES_KIB = [96, 24 * 1024, 192 * 1024]  # within a core's own cache, the shared one, and neither


def run(sizes, copies, measure, prefix=()):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        cases = [{"grid": {"kib": sizes, "copy": list(range(copies))}}]
        project.define(BENCHMARK, {"min_time": 0.1, "warmup": 0.02, **measure}, cases=cases)
        start = time.perf_counter()
        project.submit(prefix=prefix)
        return project.rows(), time.perf_counter() - start


def throughput():
    cpus = [str(core.cpu) for core in detect_topology().cores][:CORES]
    rates = {}
    for count in sorted({1, CORES, *(2**n for n in range(CORES.bit_length()))}):
        mask = ["taskset", "-c", ",".join(cpus[:count])]
        rows, seconds = run(SIZES_KIB[:1], 50 * count, {"rounds": 3}, mask)
        rates[count] = len(rows) / seconds
    print("| Cores | Trials a second | Of linear |\n|--:|--:|--:|")
    for count, rate in rates.items():
        print(f"| {count} | {rate:.1f} | {rate / rates[1] / count:.0%} |")


def packing():
    times = {}
    for _ in range(3):  # The modes take turns, so that drift falls on all of them.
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


if __name__ == "__main__":
    throughput()
    packing()
