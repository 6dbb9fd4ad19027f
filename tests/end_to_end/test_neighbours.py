import itertools
import os

import pytest

from tests.support.project import linux_only, two_cores

pytestmark = [linux_only, two_cores]

BENCHMARK = """
    import time, torch

    def bench(size, index):
        x = torch.ones(2**22 if size == "large input" else 1)
        elements = 2**22 if size == "large output" else 1

        def call():
            print(time.time())
            time.sleep(0.02)
            return x.new_ones(elements)

        return call
"""


def overlapping(rows):
    """The pairs of trials whose timed calls overlapped. The first two calls are not timed."""
    spans = [(row, [float(line) for line in row["log"].split()[2:-1]]) for row in rows]
    return [
        (a, b)
        for (a, x), (b, y) in itertools.combinations(spans, 2)
        if x[0] < y[-1] and y[0] < x[-1]
    ]


def run(project, packing, sizes):
    measure = {"min_time": 0.3, "packing": packing}
    project.define(BENCHMARK, measure, cases=[{"grid": {"size": sizes, "index": [0, 1, 2]}}])
    project.submit()
    return project.rows()


def test_by_default_small_cases_are_packed_and_large_ones_run_alone(project):
    rows = run(project, "auto", ["small", "also small", "large input", "large output"])
    assert {row["param_size"] for row in rows if row["alone"]} == {"large input", "large output"}
    assert {row["neighbours"] for row in rows if row["alone"]} == {0}
    assert not any(a["alone"] or b["alone"] for a, b in overlapping(rows))


@pytest.mark.parametrize(
    ("packing", "size", "together"),
    [("auto", "small", True), ("always", "large input", True), ("never", "small", False)],
)
def test_packing_decides_whether_trials_run_together(project, packing, size, together):
    rows = run(project, packing, [size])
    assert bool(overlapping(rows)) == any(row["neighbours"] for row in rows) == together


def test_our_own_processes_keep_off_a_trials_core_and_a_rival_on_it_is_flagged(project):
    code = """
        import os, subprocess, sys, psutil

        def bench():
            template, _, agent = psutil.Process().parents()[:3]
            threads = [thread.id for each in (template, agent) for thread in each.threads()]
            print(*{cpu for thread in threads for cpu in os.sched_getaffinity(thread)})
            subprocess.Popen([sys.executable, "-c", "while True: pass"])
            return int
    """
    project.define(code, {"min_time": 0.3})
    project.submit()
    [row] = project.rows()
    ours = set(map(int, row["log"].split()))
    assert ours <= os.sched_getaffinity(0) - set(row["cpus"])
    assert "disturbed" in row["flags"]
    assert row["involuntary_switches"] > 0
    assert row["steal_s"] >= 0
