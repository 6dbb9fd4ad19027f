"""asv, set up to run a module of benchmarks with this interpreter. It needs the `rivals` extra."""

import json
import os
import subprocess
import sys


class Asv:
    def __init__(self, folder, code, prefix=()):
        self._folder = folder
        self._prefix = prefix
        (folder / "benchmarks").mkdir(parents=True)
        (folder / "benchmarks/__init__.py").touch()
        (folder / "benchmarks/suite.py").write_text(code)
        config = {
            "version": 1,
            "project": "suite",
            "repo": ".",
            "branches": ["HEAD"],
            "environment_type": "existing",
        }
        (folder / "asv.conf.json").write_text(json.dumps(config))
        self._call("git", "init", "-q")
        self._asv("machine", "--yes")

    def run(self, *options, **env):
        """Returns the name that the results are filed under."""
        identity = ["-c", "user.name=asv", "-c", "user.email=asv@example.invalid"]
        self._call("git", *identity, "commit", "-q", "--allow-empty", "-m", "results")
        commit = self._call("git", "rev-parse", "HEAD").strip()
        existing = ["-E", f"existing:{sys.executable}", "--set-commit-hash", commit]
        self._asv("run", *existing, "--launch-method=forkserver", *options, **env)
        return commit

    def compare(self, before, after):
        """Each benchmark's one param, its mark (`+` slower, `-` faster) and its ratio."""
        table = self._asv("compare", before, after, "--factor=1.02")
        rows = [line.split("|") for line in table.splitlines() if "suite." in line]
        return [
            (
                int(cells[5].partition("(")[2].partition(")")[0]),
                cells[1].strip(),
                float(cells[4].strip(" ~")),
            )
            for cells in rows
        ]

    def _asv(self, *arguments, **env):
        return self._call(*self._prefix, sys.executable, "-m", "asv", *arguments, **env)

    def _call(self, *command, **env):
        env = os.environ | {"HOME": str(self._folder), "OMP_NUM_THREADS": "1"} | env
        return subprocess.check_output(command, cwd=self._folder, env=env, text=True)
