"""Kills the driver of a run of short trials, and measures how much work is missing from the store.

    python -m tests.performance.lost_work [--seed N] [--kills 5]

The figure is the time from the start of the oldest missing trial to the kill.
Ray has two nodes of one core each, and S3 is moto.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from orchestrator.store.runs import Store
from tests.performance.targets import Targets
from tests.support.project import Project, wait_until
from tests.support.ray_nodes import ray_nodes
from tests.support.s3 import s3_server

MOST_S, MOST_S_ON_S3 = 4, 6  # as the manual says

BENCHMARK = """
    import os, time

    def bench(index):
        with open(os.environ["STARTS"], "a") as starts:
            starts.write(f"[{index}, {time.monotonic()}]\\n")
        return int
"""


def stored_indices(store):
    entries = (rows for run, _ in store.select() for rows in run.journal.read())
    return {json.loads(row["params"])["index"] for rows in entries for row in rows}


def seconds_lost(folder, nodes, bucket, pause_s):
    project = Project(folder, *((nodes.address, nodes.env) if nodes else ()))
    location = f"{bucket}/{folder.name}" if bucket else str(project.store)
    project.env["SWEEP_STORE"] = location
    starts = folder / "starts"
    cases = [{"grid": {"index": list(range(3000))}}]
    project.define(BENCHMARK, cases=cases, env={"STARTS": str(starts)})
    with project.start("submit", "spec.yaml") as driver:
        try:
            wait_until(starts.exists)
            time.sleep(pause_s)
            assert driver.poll() is None, driver.stderr.read()
        finally:
            driver.kill()
        killed_at = time.monotonic()
    stored = stored_indices(Store(location))
    begun = map(json.loads, starts.read_text().splitlines())
    missing = [started_at for index, started_at in begun if index not in stored]
    return killed_at - min([killed_at, *missing])


def main(root):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=5, help="in each set-up")
    arguments = parser.parse_args()
    rng, targets = random.Random(arguments.seed), Targets()

    def check(name, most_s, nodes=None, bucket=None):
        folders = [Path(tempfile.mkdtemp(dir=root)) for _ in range(arguments.kills)]
        lost = [seconds_lost(folder, nodes, bucket, rng.uniform(7, 13)) for folder in folders]
        measured = ", ".join(f"{seconds:.1f}" for seconds in sorted(lost))
        targets.check(f"{name}, at most {most_s} s lost", measured, is_met=max(lost) <= most_s)

    check("Without Ray", MOST_S)
    with ray_nodes() as nodes, s3_server() as bucket:
        for _ in range(2):
            nodes.add(num_cpus=1)
        check("Through Ray", MOST_S, nodes)
        check("Through Ray, on S3", MOST_S_ON_S3, nodes, bucket)
    targets.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
