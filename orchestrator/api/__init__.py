"""The Python API. Worker nodes import this module, so its heavy imports wait until a call."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.model.commands import default_store
from orchestrator.model.errors import UsageError, describe_error
from orchestrator.model.labels import parse_labels

if TYPE_CHECKING:
    import pyarrow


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
    from orchestrator.run.execute import execute
    from orchestrator.run.remote import Child
    from orchestrator.run.request import NewRun, RunRequest
    from orchestrator.spec.loading import load_plan
    from orchestrator.spec.overrides import format_overrides
    from orchestrator.spec.shipped import locate

    wanted = list(map(str, [tags] if isinstance(tags, str) else tags))
    try:
        plan = load_plan(locate(Path(spec)), format_overrides(overrides or {}), wanted)
    except OSError as error:
        raise UsageError(describe_error(error)) from None
    work = NewRun.of(plan, parse_labels([f"{k}={v}" for k, v in (labels or {}).items()]))
    request = RunRequest(work, str(store or default_store()), address)
    return execute(request, child=Child()).require_finished()


def load(*runs: str, store: str | Path | None = None, by_case: bool = False) -> "pyarrow.Table":
    """Returns runs (default: the latest) as a table, with a row for each trial or each case.

    A run that has not finished gives its rows so far, with a warning.
    """
    from orchestrator.results.reading import find_runs, read_runs
    from orchestrator.store.runs import Store

    stored = find_runs(Store(str(store or default_store())), runs or ["latest"])
    for run, record in stored:
        if not record.finished_at:
            warnings.warn(
                f"Run {run.run_id} has not finished, so these are its rows so far.", stacklevel=2
            )
    return read_runs(stored, by_case=by_case).read_all()
