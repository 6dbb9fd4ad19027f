"""The Python API. Worker nodes import this module, so its heavy imports wait until a call."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.api.child import run_child, set_options

if TYPE_CHECKING:
    import pyarrow

DEFAULT_STORE = "sweep-results"


def submit(
    spec: str | Path,
    *,
    store: str | Path | None = None,
    address: str | None = None,
    tags: Iterable[str] = (),
    overrides: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Runs a sweep to its end, and returns the run's id. Failed cases are rows, not exceptions.

    `overrides` is like `--set`, as in `{"measure.rounds": 3}`. Raises SweepError if the sweep
    cannot start or finish.
    """
    options = [f"--tag={tag}" for tag in ([tags] if isinstance(tags, str) else tags)]
    options += [f"--label={key}={value}" for key, value in (labels or {}).items()]
    options += [f"--store={_location(store)}", *([f"--address={address}"] if address else [])]
    return run_child("submit", str(spec), options + set_options(overrides or {})).finished_run()


def load(*runs: str, store: str | Path | None = None, by_case: bool = False) -> "pyarrow.Table":
    """One or more runs (default: the latest) as a table: a row a trial, or a row a case.

    A run that has not finished gives its rows so far, with a warning.
    """
    from orchestrator.results.reading import find_runs, read_runs
    from orchestrator.store.runs import Store

    stored = find_runs(Store(_location(store)), runs or ["latest"])
    for run, record in stored:
        if not record.finished_at:
            warnings.warn(
                f"Run {run.run_id} has not finished, so these are its rows so far.", stacklevel=2
            )
    return read_runs(stored, by_case=by_case).read_all()


def _location(store: str | Path | None) -> str | Path:
    return store or os.environ.get("SWEEP_STORE") or DEFAULT_STORE
