"""Verdicts between two installs of torch whose truth is known, beside the release, Timer and asv.

    python -m tests.performance.paired [SCENARIO ...] [--runs 10] [--beside release Timer asv]

A call that repeats its operation 34 times against 33 is a true slowdown of 3%.

Each arm has its own install, at paths of different lengths, and `sweep` has its default settings.
The cases are add, stack, FFT, matmul and softmax. Timer and asv get the same 2% margin: Timer with
a t-test on its samples, and asv with its own `compare`.

"Time left" is how many of the progress lines after a run's first fifth were right within a factor
of two.
"""

import argparse
import contextlib
import ctypes.util
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scipy.stats import ttest_ind

from orchestrator.model.formatting import parse_duration
from tests.performance.installs import install_torch
from tests.performance.release import released_project
from tests.performance.rivals import Asv
from tests.performance.targets import Targets
from tests.performance.workloads import BENCHMARK, LARGE, MIXED, REPEATED
from tests.support.project import Project

MARGIN = 1.02


@dataclass
class Scenario:
    cases: list
    before: dict = field(default_factory=dict)  # each arm's params
    after: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)  # of the second arm
    is_loaded: bool = False

    def truth(self, case):
        chosen = case["chosen"] and self.after.get("chosen_repeats")
        return (chosen or self.after.get("repeats", 1)) / self.before.get("repeats", 1)


SCENARIOS = {
    "identical": Scenario(MIXED),
    "preloaded": Scenario(MIXED, env={"LD_PRELOAD": ctypes.util.find_library("sqlite3")}),
    "bursts": Scenario(MIXED, is_loaded=True),
    "3%": Scenario(REPEATED, {"repeats": 33}, {"repeats": 34}),
    "2.5%": Scenario(REPEATED, {"repeats": 40}, {"repeats": 41}),
    "4%": Scenario(REPEATED, {"repeats": 25}, {"repeats": 26}),
    "3%-in-10": Scenario(REPEATED, {"repeats": 33}, {"repeats": 33, "chosen_repeats": 34}),
    "large": Scenario(LARGE),
    "one-case": Scenario([MIXED[45]]),
}

TIMER = f"""{BENCHMARK}
import json, sys
from torch.utils.benchmark import Timer
timers = [Timer("call()", globals={{"call": bench(**case)}}) for case in json.loads(sys.argv[1])]
print(json.dumps([timer.blocked_autorange(min_run_time=0.1).times for timer in timers]))
"""

ASV = f"""{BENCHMARK}
import json, os
CASES = json.loads(os.environ["CASES"])

class Suite:
    params = [list(range(len(CASES)))]
    def setup(self, index):
        self.call = bench(**CASES[index])
    def time_call(self, index):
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


class Outcome(NamedTuple):
    results: list  # each case with its verdict and ratio
    seconds: float
    forecasts: tuple = ()  # each one's time left, over the true time


def sides(scenario, installs):
    """Returns each arm's interpreter, params and variables."""
    pythons = [str(install / "bin/python") for install in installs]
    return list(zip(pythons, (scenario.before, scenario.after), ({}, scenario.env), strict=True))


def with_sweep(project, scenario, installs):
    project.write("bench.py", BENCHMARK)
    arms = {
        name: {"python": python, "params": params, "env": env}
        for name, (python, params, env) in zip("ab", sides(scenario, installs), strict=True)
    }
    spec = {"benchmark": "bench.py:bench", "cases": [{"rows": scenario.cases}], "arms": arms}
    project.write("spec.yaml", json.dumps(spec))
    start = time.perf_counter()
    limited = ("timeout", "--kill-after=30", "3600")
    with project.start("submit", "spec.yaml", prefix=limited, stderr=subprocess.STDOUT) as run:
        output = [(time.perf_counter() - start, line) for line in run.stdout]
    seconds = time.perf_counter() - start
    printed = "".join(line for _, line in output)
    assert run.returncode == 0, printed
    assert "orchestrator/" not in printed, f"a traceback of ours:\n{printed}"
    forecasts = tuple(
        parse_duration(said[1]) / (seconds - at)
        for at, line in output
        if at > seconds / 5 and (said := re.search(r"about (.+) left", line))
    )
    lines = project.json("compare", "latest")
    results = [(line["params"], line["verdict"], line["ratio"]) for line in lines]
    return Outcome(results, seconds, forecasts)


def with_timer(folder, scenario, installs):
    """A verdict is a t-test on the samples at 5%, with the same margin."""
    start, runs, results = time.perf_counter(), [], []
    for python, params, env in sides(scenario, installs):
        cases = json.dumps([case | params for case in scenario.cases])
        output = subprocess.check_output([python, "-c", TIMER, cases], env=os.environ | env)
        runs.append(json.loads(output))
    for case, old, new in zip(scenario.cases, *runs, strict=True):
        ratio = statistics.median(new) / statistics.median(old)
        is_real = ttest_ind(old, new, equal_var=False).pvalue < 0.05
        differs = is_real and max(ratio, 1 / ratio) > MARGIN
        results.append((case, ("slower" if ratio > 1 else "faster") if differs else "", ratio))
    return Outcome(results, time.perf_counter() - start)


def with_asv(folder, scenario, installs):
    """asv compares the results of one interpreter, so the install is chosen by its path."""
    start, asv, runs = time.perf_counter(), Asv(folder, ASV), []
    for install, (_, params, env) in zip(installs, sides(scenario, installs), strict=True):
        cases = json.dumps([case | params for case in scenario.cases])
        [site] = install.glob("lib/*/site-packages")
        runs.append(asv.run(CASES=cases, ASV_PYTHONPATH=str(site), **env))
    verdicts = {"+": "slower", "-": "faster"}
    found = [
        (scenario.cases[at], verdicts.get(mark), ratio) for at, mark, ratio in asv.compare(*runs)
    ]
    return Outcome(found, time.perf_counter() - start)


TOOLS = {
    "sweep": lambda folder, *rest: with_sweep(Project(folder), *rest),
    "release": lambda folder, *rest: with_sweep(released_project(folder), *rest),
    "Timer": with_timer,
    "asv": with_asv,
}


@contextlib.contextmanager
def bursts_of_load():
    with subprocess.Popen([sys.executable, "-c", BURSTS]) as load:
        try:
            yield
        finally:
            load.kill()


class Score(NamedTuple):
    false: int
    same: int
    found: int
    slowed: int
    error: float
    seconds: float
    forecasts: tuple


def count_right(forecasts):
    return f"{sum(0.5 <= each <= 2 for each in forecasts)} of {len(forecasts)}"


def measure(name, tool, installs):
    scenario = SCENARIOS[name]
    with (
        tempfile.TemporaryDirectory() as folder,
        bursts_of_load() if scenario.is_loaded else contextlib.nullcontext(),
    ):
        results, seconds, forecasts = TOOLS[tool](Path(folder), scenario, installs)
    slowed = [verdict for case, verdict, _ in results if scenario.truth(case) > 1]
    others = [verdict for case, verdict, _ in results if scenario.truth(case) == 1]
    score = Score(
        false=(slowed + others).count("faster") + others.count("slower"),
        same=others.count("same"),
        found=slowed.count("slower"),
        slowed=len(slowed),
        error=statistics.median(abs(r / scenario.truth(case) - 1) for case, _, r in results),
        seconds=seconds,
        forecasts=forecasts,
    )
    same = f"{score.same} of {len(others)}" if others and tool in ("sweep", "release") else ""
    found = f"{score.found} of {len(slowed)}" if slowed else ""
    cells = [name, tool, score.false, same, found, f"{score.error:.2%}", f"{seconds:.0f} s"]
    cells.append(count_right(forecasts) if forecasts else "")
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return score


def check(targets, name, scores, release):
    seconds = statistics.median(score.seconds for score in scores)
    clean = sum(not score.false for score in scores)
    needed = 0.9 if name == "identical" else 1
    measured = f"{clean} of {len(scores)} runs"
    targets.check(f"{name}, no false verdict", measured, is_met=clean >= needed * len(scores))
    if name in ("identical", "large"):
        same = min(score.same for score in scores) / len(SCENARIOS[name].cases)
        error = max(score.error for score in scores)
        targets.check(f"{name}, 90% same", f"{same:.0%}", is_met=same >= 0.9)
        targets.check(f"{name}, median error under 0.3%", f"{error:.2%}", is_met=error < 0.003)
    if name == "3%":
        targets.check("3%, found in 99", scores[0].found, is_met=scores[0].found >= 99)
    if forecasts := [each for score in scores for each in score.forecasts]:
        measured = f"{count_right(forecasts)}; {min(forecasts):.2f} to {max(forecasts):.2f} times"
        is_met = min(forecasts) >= 0.5 and max(forecasts) <= 2
        targets.check(f"{name}, time left within a factor of two", measured, is_met=is_met)
    if name == "one-case":
        targets.check("one case, under 15 s", f"{seconds:.1f} s", is_met=seconds < 15)
    else:
        share = release and seconds / release.seconds
        measured = f"{share:.2f}" if share else "not measured"
        targets.check(
            f"{name}, a quarter of the release's time", measured, is_met=share and share <= 0.25
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=10, help="of identical and one-case")
    parser.add_argument("--beside", nargs="*", default=["release", "Timer", "asv"])
    options, targets = parser.parse_args(), Targets()
    print("| Truth | Tool | False verdicts | Same | Found | Median error | Took | Time left |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        installs = [install_torch(Path(folder, name)) for name in ("a", "a-much-longer-name/venv")]
        for name in options.scenarios:
            runs = options.runs if name in ("identical", "one-case") else 1
            scores = [measure(name, "sweep", installs) for _ in range(runs)]
            others = {tool: measure(name, tool, installs) for tool in options.beside}
            check(targets, name, scores, others.get("release"))
    targets.exit()


if __name__ == "__main__":
    main()
