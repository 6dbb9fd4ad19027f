"""What history raises on real runs of unchanged code. Everything that it raises is false.

    python -m tests.performance.quiet_nights [--nights 10] [--rounds 6]

Each run has a revision label of its own, so it counts as a new build, as a nightly torch would.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from orchestrator.history.reading import read_history
from orchestrator.store.runs import Selection, Store
from tests.support.project import Project

BENCHMARK = """
    import torch

    OPERATIONS = {
        "add": lambda x: x + x,
        "stack": lambda x: torch.stack([x, x]),
        "fft": torch.fft.rfft,
        "matmul": lambda x: x @ x,
        "softmax": lambda x: x.softmax(-1),
    }

    def bench(operation, size, dtype):
        x, call = torch.randn(size, size, dtype=getattr(torch, dtype)), OPERATIONS[operation]
        return lambda: call(x)
"""
GRID = {
    "operation": ["add", "stack", "fft", "matmul", "softmax"],
    "size": [16, 64, 256],
    "dtype": ["float32", "float64"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        measure = {"rounds": options.rounds, "min_time": 0.03, "warmup": 0.01}
        project.define(BENCHMARK, measure, name="quiet", cases=[{"grid": GRID}])
        for night in range(1, options.nights + 1):
            start = time.perf_counter()
            project.submit("--label", f"revision={night}")
            print(f"Run {night} took {time.perf_counter() - start:.0f} s", flush=True)
        print(project.sweep("history", "quiet", "--all").stdout)
        history = read_history(Store(project.store), Selection("quiet"))
    spreads = np.std(np.log([series.seconds for series in history.series]), axis=1, ddof=1)
    print(
        f"False alarms: {len(history.changes)}, on {len(history.findings)} of {len(history.runs)} "
        f"runs of {len(history.series)} series. From run to run a series varies by a median of "
        f"{np.median(spreads):.1%}, and at most {spreads.max():.1%}."
    )


if __name__ == "__main__":
    main()
