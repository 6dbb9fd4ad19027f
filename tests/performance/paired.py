"""Verdicts on real torch operations whose truth is known, beside Timer and asv run as A then B.

    python -m tests.performance.paired [SCENARIO ...]

A call repeats its operation, so 21 repeats against 20 is a true slowdown of 5%.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scipy.stats import ttest_ind

from tests.performance.rivals import Asv
from tests.support.project import Project, finish

OPERATIONS = ["add", "stack", "fft", "matmul", "softmax"]
SIZES = list(range(8, 88, 4))
MAX_ROUNDS = 36
MARGIN = 1.02

# The repeats of each arm, and whether another process loads the machine.
SCENARIOS = {
    "identical": (20, 20, False),
    "bursts": (20, 20, True),
    "5%": (20, 21, False),
    "3%": (33, 34, False),
}

BENCHMARK = """
import torch

def bench(op, n, repeats):
    x, y = torch.randn(n, n), torch.randn(n, n)
    once = {
        "add": lambda: x + y,
        "stack": lambda: torch.stack([x, y], 1),
        "fft": lambda: torch.fft.fft2(x),
        "matmul": lambda: x @ y,
        "softmax": lambda: x.softmax(1),
    }[op]

    def call():
        for _ in range(repeats):
            once()

    return call
"""

TIMER = f"""{BENCHMARK}
import json, sys
from torch.utils.benchmark import Timer
calls = [bench(op, n, int(sys.argv[1])) for op in {OPERATIONS} for n in {SIZES}]
timers = [Timer("call()", globals={{"call": call}}) for call in calls]
print(json.dumps([timer.blocked_autorange(min_run_time=0.1).times for timer in timers]))
"""

ASV = f"""{BENCHMARK}
import os

class Suite:
    params = [{OPERATIONS}, {SIZES}]
    def setup(self, op, n):
        self.call = bench(op, n, int(os.environ["REPEATS"]))
    def time_call(self, op, n):
        self.call()
"""

BURSTS = """
import os, random, time
chance, parent, memory = random.Random(0), os.getppid(), bytearray(32 * 2**20)
while os.getppid() == parent:
    time.sleep(chance.uniform(0, 2))
    end = time.monotonic() + chance.uniform(0, 2)
    while time.monotonic() < end:
        bytes(memory)
"""


def with_sweep(folder, before, after):
    project = Project(folder)
    project.write("bench.py", BENCHMARK)
    spec = {
        "benchmark": "bench.py:bench",
        "cases": [{"grid": {"op": OPERATIONS, "n": SIZES}}],
        "arms": {"a": {"params": {"repeats": before}}, "b": {"params": {"repeats": after}}},
    }
    project.write("spec.yaml", json.dumps(spec))
    finish(project.start("submit", "spec.yaml"), seconds=3600)
    lines = project.json("compare", "latest")
    share = len(project.rows()) / (len(lines) * 2 * MAX_ROUNDS)
    return [(line["verdict"], line["ratio"]) for line in lines], f"{share:.0%}"


def with_timer(folder, before, after):
    """A verdict is a t-test on the samples at 5%, with the same margin."""
    runs = [
        json.loads(subprocess.check_output([sys.executable, "-c", TIMER, str(repeats)]))
        for repeats in (before, after)
    ]
    results = []
    for old, new in zip(*runs, strict=True):
        ratio = statistics.median(new) / statistics.median(old)
        differs = (
            max(ratio, 1 / ratio) > MARGIN and ttest_ind(old, new, equal_var=False).pvalue < 0.05
        )
        results.append((("slower" if ratio > 1 else "faster") if differs else "none", ratio))
    return results, ""


def with_asv(folder, before, after):
    asv = Asv(folder, ASV)
    runs = [asv.run(REPEATS=str(repeats)) for repeats in (before, after)]
    verdicts = {"+": "slower", "-": "faster"}
    return [(verdicts.get(mark, "none"), ratio) for mark, ratio in asv.compare(*runs)], ""


@contextlib.contextmanager
def bursts_of_load():
    with subprocess.Popen([sys.executable, "-c", BURSTS]) as load:
        try:
            yield
        finally:
            load.kill()


def report(name, tool, method):
    before, after, is_loaded = SCENARIOS[name]
    with (
        tempfile.TemporaryDirectory() as folder,
        bursts_of_load() if is_loaded else contextlib.nullcontext(),
    ):
        start = time.perf_counter()
        results, trials = method(Path(folder), before, after)
        seconds = time.perf_counter() - start
    verdicts, ratios = zip(*results, strict=True)
    truth = after / before
    slower = verdicts.count("slower")
    cells = [
        name,
        tool,
        verdicts.count("faster") + (slower if truth == 1 else 0),
        "" if truth == 1 else slower,
        f"{statistics.median(ratios) - 1:+.2%}",
        f"{statistics.median(abs(ratio / truth - 1) for ratio in ratios):.2%}",
        trials,
        f"{seconds:.0f} s",
    ]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    print(f"{len(OPERATIONS) * len(SIZES)} cases on {len(os.sched_getaffinity(0))} CPUs\n")
    print(
        "| Truth | Tool | False verdicts | Found | Median estimate | Median error | Trials | Took |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for scenario in sys.argv[1:] or SCENARIOS:
        report(scenario, "sweep", with_sweep)
        report(scenario, "Timer", with_timer)
        if scenario in ("identical", "5%"):
            report(scenario, "asv", with_asv)
