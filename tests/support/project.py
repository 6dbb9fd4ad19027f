"""A folder with a spec and a benchmark, and the real `sweep` command run inside it."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
import yaml

from orchestrator.node.topology import detect_topology

REPOSITORY = Path(__file__).parents[2]
QUICK = {"rounds": 1, "min_time": 0.005, "warmup": 0}
SWEEP = (sys.executable, "-P", "-m", "orchestrator")
CORES = detect_topology().capacity(None)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
two_cores = pytest.mark.skipif(CORES < 2, reason="needs two physical cores")


class Project:
    def __init__(self, folder, address=None, env=None, command=SWEEP):
        self._command = command
        self.folder = folder
        self.store = folder / "sweep-results"
        self.env = {**os.environ, **(env or {})}
        if address:
            self.env["RAY_ADDRESS"] = address

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def define(self, code, measure=None, **spec):
        """Writes `bench.py`, whose function `bench` is the benchmark, and a quick `spec.yaml`."""
        self.write("bench.py", code)
        return self.write_spec("bench.py:bench", measure, **spec)

    def write_spec(self, benchmark, measure=None, **spec):
        spec = {"benchmark": benchmark, "measure": QUICK | (measure or {}), **spec}
        return self.write("spec.yaml", yaml.safe_dump(spec, sort_keys=False))

    def start(self, *arguments, prefix=(), **options):
        return subprocess.Popen(
            [*prefix, *self._command, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def sweep(self, *arguments, expect=0, **options):
        return finish(self.start(*arguments, **options), expect)

    def submit(self, *arguments, **options):
        return self.sweep("submit", "spec.yaml", *arguments, **options)

    def json(self, *arguments, **options):
        output = self.sweep(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def rows(self):
        """Every finished run's rows, read with none of our code."""
        paths = sorted(self.store.glob("*/trials.parquet"))
        return [row for path in paths for row in pq.read_table(path).to_pylist()]

    def rows_by(self, param):
        grouped = {}
        for row in self.rows():
            grouped.setdefault(row[f"param_{param}"], []).append(row)
        return grouped

    def journalled(self):
        return sum(path.read_bytes().count(b"\n") for path in self.store.glob("*/journal"))


def finish(process, expect=0, seconds=280):
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert process.returncode == expect, f"{stdout}\n{stderr}"
    assert "orchestrator/" not in (stderr or ""), f"a traceback of ours:\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextlib.contextmanager
def serving(project, store, *arguments, **options):
    """Runs `sweep serve`, and gives its address."""
    merged = {"stderr": subprocess.STDOUT, **options}
    with project.start("serve", "--port=0", "--store", store, *arguments, **merged) as server:
        try:
            line = server.stdout.readline()
            address = re.search(r"http://[\w.]+:\d+", line)
            assert address, line
            yield address[0]
        finally:
            server.terminate()
