"""The Python API. Worker nodes import this module, so its heavy imports wait until a call."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import ExitCode, SweepError, UsageError

if TYPE_CHECKING:
    import pyarrow

DEFAULT_STORE = "sweep-results"
_LINES_OF_ERROR = 60


def submit(
    spec: str | Path,
    *,
    store: str | Path | None = None,
    address: str | None = None,
    tags: Iterable[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> str:
    """Runs a sweep to its end, and returns the run's id. Failed cases are rows, not exceptions.

    `overrides` is like `--set`, as in `{"measure.rounds": 3}`. Raises SweepError if the sweep
    cannot start or finish.
    """
    options = [f"--tag={tag}" for tag in ([tags] if isinstance(tags, str) else tags)]
    options += [
        f"--set={key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in (overrides or {}).items()
    ]
    options += [f"--store={_location(store)}", *([f"--address={address}"] if address else [])]
    # A process of its own, because Ray takes over signals and settings that are the caller's.
    command = [
        sys.executable,
        "-P",
        "-m",
        "orchestrator",
        "submit",
        "--json",
        *options,
        "--",
        str(spec),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode in (ExitCode.DONE, ExitCode.CASE_FAILED) and done.stdout:
        return str(json.loads(done.stdout.splitlines()[-1])["run_id"])
    error = UsageError if done.returncode == ExitCode.USAGE else SweepError
    raise error("\n".join(done.stderr.splitlines()[-_LINES_OF_ERROR:]))


def load(*runs: str, store: str | Path | None = None, by_case: bool = False) -> "pyarrow.Table":
    """One or more runs (default: the latest) as a table: a row a trial, or a row a case."""
    from orchestrator.results import find_runs, read_runs
    from orchestrator.store.runs import Store

    stored = find_runs(Store(_location(store)), runs or ["latest"])
    return read_runs(stored, by_case=by_case).read_all()


def _location(store: str | Path | None) -> str | Path:
    return store or os.environ.get("SWEEP_STORE") or DEFAULT_STORE
