"""The CPU time that the driver spends on one more trial through Ray.

python -m tests.performance.driver_cost [real] [canned]

real: real trials on two Ray nodes, beside the release. It is the difference between a long run and
a short one, over the whole `sweep submit` process, so the merge and the summary count too.

canned: 100 Ray actors that stand for 16 cores each, and return a canned row for each core every
0.1 s. Messages, scheduling, the journal and the merge are the real ones. The driver has one core to
itself, since in a cluster the actors are on other machines. Here they crowd the other cores, so the
driver waits longer than usual before it takes one for silent.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow as pa

from orchestrator.model.events import Progress, RunStarted
from orchestrator.run.driver import Driver
from orchestrator.run.request import NewRun, RunRequest
from orchestrator.spec.loading import load_plan
from orchestrator.store.runs import Store
from tests.performance.canned_cluster import ACTORS, CORES, TRIAL_S, CannedCluster
from tests.performance.release import released_project
from tests.performance.targets import Targets
from tests.support.project import Project
from tests.support.ray_nodes import ray_nodes

BENCHMARK = "def bench(index): return int"
# The CPU time of starting up varies by about 50 ms, which the long run must far outweigh.
SHORT, LONG, TURNS = 100, 9100, 7
CANNED_CASES, ROUNDS = 30_000, 6
MOST_SHARE, MOST_S = 1 / 3, 0.2e-3


def driver_seconds(make_project, nodes, trials):
    with tempfile.TemporaryDirectory() as folder:
        project = make_project(Path(folder))
        project.env = project.env | nodes.env | {"RAY_ADDRESS": nodes.address}
        cases = [{"grid": {"index": list(range(trials))}}]
        project.define(BENCHMARK, {"min_time": 0}, cases=cases)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": None}
        _, status, usage = os.wait4(project.start("submit", "spec.yaml", **quiet).pid, 0)
        assert (status, len(project.rows())) == (0, trials)
    return usage.ru_utime + usage.ru_stime


def beside_the_release(targets):
    costs = {Project: [], released_project: []}
    with ray_nodes() as nodes:
        for _ in range(2):
            nodes.add(num_cpus=1)
        for _ in range(TURNS):
            for make_project, each in costs.items():
                short, long = (driver_seconds(make_project, nodes, n) for n in (SHORT, LONG))
                each.append((long - short) / (LONG - SHORT))
    for name, each in zip(("sweep", "The release"), costs.values(), strict=True):
        print(f"{name}: {', '.join(f'{seconds * 1e3:.3f}' for seconds in each)} ms", flush=True)
    share = statistics.median(ours / old for ours, old in zip(*costs.values(), strict=True))
    targets.check("a third of the release's CPU", f"{share:.2f}", is_met=share <= MOST_SHARE)


def give_the_driver_a_core():
    own, *others = os.sched_getaffinity(0)
    driver = psutil.Process()
    for process in [*driver.children(recursive=True), driver]:
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            for thread in process.threads():
                os.sched_setaffinity(thread.id, [own] if process is driver else others)


def with_canned_rows(targets):
    pa.set_memory_pool(pa.system_memory_pool())  # as in `sweep submit`
    marks = []  # CPU and wall seconds, at each report of progress

    def on_event(event):
        if isinstance(event, RunStarted):
            give_the_driver_a_core()
        elif isinstance(event, Progress):
            marks.append((time.process_time(), time.perf_counter()))

    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        cases = [{"grid": {"index": list(range(CANNED_CASES))}}]
        work = NewRun.of(load_plan(project.define(BENCHMARK, {"rounds": ROUNDS}, cases=cases)), {})
        run = Store(project.store).run(work.run_id)
        Driver(RunRequest(work, str(project.store)), run, CannedCluster(), on_event).drive()
        ended = time.process_time()
        rows, record = project.rows(), run.read_record()
    trials = CANNED_CASES * ROUNDS
    assert len({(row["case_id"], row["round"]) for row in rows}) == len(rows) == trials
    assert len(record.nodes) == ACTORS
    running_s, whole_s = ((cpu - marks[0][0]) / trials for cpu in (marks[-1][0], ended))
    rate = trials / (marks[-1][1] - marks[0][1])
    print(
        f"{trials:,} canned trials, at {rate:,.0f} a second of a possible "
        f"{ACTORS * CORES / TRIAL_S:,.0f}: {running_s * 1e3:.3f} ms each while they run, and "
        f"{whole_s * 1e3:.3f} ms with the merge.\n"
        f"One core of the driver feeds {TRIAL_S / running_s:,.0f} cores of {TRIAL_S} s trials."
    )
    targets.check("under 0.2 ms", f"{whole_s * 1e3:.3f} ms", is_met=whole_s < MOST_S)


if __name__ == "__main__":
    parts = {"real": beside_the_release, "canned": with_canned_rows}
    all_targets = Targets()
    for part in sorted(sys.argv[1:] or parts, key=list(parts).index):  # `canned` pins this process.
        parts[part](all_targets)
    all_targets.exit()
