"""Prints the time and peak memory of planning, merging and summarising, at two sizes.

python -m tests.performance.scale [--size 1000000]

Each step runs in a process of its own. Times leave out its imports, and memory includes them.
A machine's speed can change twofold within seconds, so the sizes take turns, one stopped while the
other runs. The small size repeats until the large one ends, and its mean counts.
On Linux each step's files leave the page cache first. Otherwise only the small size would be there.
Below the default size, fixed costs flatter the ratios. A million rows need 5 GB of temporary files.
"""

import argparse
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import resource
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

from orchestrator.cli.app import _OBJECTS_BETWEEN_COLLECTIONS
from orchestrator.cli.output import Terminal
from orchestrator.cli.views import print_next_steps, print_results
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.recorder import Recorder
from orchestrator.spec.loading import load_plan
from orchestrator.store.dataset import read_columns
from orchestrator.store.journal import encode_entry
from orchestrator.store.runs import Store
from sweeps.harness.processes import die_with
from tests.performance.stored_runs import agent_rows, new_run

MOST_TIMES = 12
MOST_BYTES = 2**30
TURN_S = 0.2  # Long beside the time it takes to refill the processor's caches.
ROUNDS = 5
RULE = RoundRule(ROUNDS, lambda _, rows: rows[0]["round"] + 1 < ROUNDS)


def planned_cases(folder, count):
    (folder / "bench.py").write_text("def bench(**params): ...\n")
    (folder / "spec.yaml").write_text(
        f"""
benchmark: bench.py:bench
cases:
  - grid:
      shape: {[[n, 64, 3] for n in range(1, count // 1000 + 1)]}
      factor: {list(range(125))}
      dtype: [float32, float64]
      contiguous: [true, false]
threads: [1, 4]
"""
    )
    cases = load_plan(folder / "spec.yaml").cases
    assert len(cases) == count
    return cases


def plan(folder, size):
    """From the spec's file to the queue that a run starts with."""
    Backlog(planned_cases(folder, size), RULE, 0)


def record(folder, size):
    cases = planned_cases(folder, size // ROUNDS)
    run, run_record = new_run(folder)
    run.write_cases(cases)
    label, results = Recorder(run, run_record, Backlog([], RULE, 0)).label, agent_rows()
    for round_ in range(ROUNDS):
        random.Random(round_).shuffle(cases)
        entries = (
            label(case, [row], {"node": f"node{n % 1000}", "hardware": "EPYC", "round": round_})
            for n, (case, row) in enumerate(zip(cases, results, strict=False))
        )
        while some := list(itertools.islice(entries, 2000)):
            run.journal.append([encode_entry(rows) for rows in some])


def merge(folder, size):
    run = Store(folder).find("latest")
    Recorder(run, run.read_record(), Backlog([], RULE, 0)).merge()
    assert len(read_columns(run, ["round"])) == size


def summarise(folder, _size):
    """What `sweep submit` prints after the merge."""
    run = Store(folder).find("latest")
    with Path(os.devnull).open("w") as nowhere:
        print_results(Terminal(file=nowhere), run)
        print_next_steps(Terminal(file=nowhere), run, str(folder))


def drop_from_cache(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(step, folder, size, results):
    die_with(multiprocessing.parent_process().pid)  # A stopped process would never end.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # as the command does
    # These import pandas and Acero, which would flatter the ratio.
    pa.table({"n": [0]}).group_by("n").aggregate([])
    if sys.platform == "linux":
        drop_from_cache(folder)
    signal.raise_signal(signal.SIGSTOP)
    cpu = time.process_time()
    step(folder, size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    results.send((time.process_time() - cpu, peak * (1 if sys.platform == "darwin" else 1024)))


def turns(step, folder, size):
    """Runs the step in a new process, one turn at a time. The last turn yields its figures."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=measure, args=(step, folder, size, theirs)
    )
    process.start()
    theirs.close()
    try:
        os.waitpid(process.pid, os.WUNTRACED)
        wall = 0
        while True:
            start = time.perf_counter()
            os.kill(process.pid, signal.SIGCONT)
            has_ended = ours.poll(TURN_S)
            os.kill(process.pid, signal.SIGSTOP)
            wall += time.perf_counter() - start
            if has_ended:
                break
            yield None
        figures = (wall, *ours.recv())
    finally:
        process.kill()
        process.join()
    yield figures


def side_by_side(step, folders):
    """Returns the wall time, CPU time and peak memory of the small size and of the large."""
    small, large = ((step, folder, count) for count, folder in folders.items())

    def repeated():
        while True:
            yield from turns(*small)

    with contextlib.closing(repeated()) as of_small, contextlib.closing(turns(*large)) as of_large:
        small_turns = []
        while not (large_figures := next(of_large)):
            small_turns.append(next(of_small))
        small_turns.append(next(filter(None, of_small)))  # The run under way is finished.
    small_figures = map(statistics.mean, zip(*filter(None, small_turns), strict=True))
    return [tuple(small_figures), large_figures]


def main(size):
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # as `sweep submit` does
    print("| Step | Size | Wall | CPU | Peak memory | Wall ratio | CPU ratio |")
    print("|---|" + "--:|" * 6)
    missed = []
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        folders = {size // 10: Path(small), size: Path(large)}
        for count, folder in folders.items():
            list(turns(record, folder, count))  # Memory used here would count in every peak.
        for step in (plan, merge, summarise):
            figures = side_by_side(step, folders)
            for count, (wall, cpu, peak) in zip(folders, figures, strict=True):
                wall_ratio, cpu_ratio = wall / figures[0][0], cpu / figures[0][1]
                print(
                    f"| {step.__name__} | {count:,} | {wall:.1f} s | {cpu:.1f} s "
                    f"| {peak / 2**20:.0f} MiB | {wall_ratio:.1f} | {cpu_ratio:.1f} |",
                    flush=True,
                )
                # CPU time decides, since other work on the machine moves it least.
                if cpu_ratio > MOST_TIMES or peak >= MOST_BYTES:
                    missed.append(step.__name__)
    if missed:
        sys.exit(f"Missed {MOST_TIMES} times the time, or 1 GiB: {', '.join(missed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Plan, merge and summarise a large run.")
    parser.add_argument("--size", type=int, default=1_000_000, help="a multiple of 50,000")
    larger = parser.parse_args().size
    if larger <= 0 or larger % 50_000:
        parser.error("--size must be a positive multiple of 50,000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove the temporary files
    main(larger)
