"""The commands that start, resume and stop runs."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.api import DEFAULT_STORE
from orchestrator.cli import options
from orchestrator.cli.output import make_console
from orchestrator.cli.planning import read_plan
from orchestrator.model.errors import SweepError, UsageError
from orchestrator.model.labels import parse_labels

if TYPE_CHECKING:
    from orchestrator.run.errand import Errand
    from orchestrator.store.stored_run import StoredRun

_CANCEL_PATIENCE_S = 60


def submit(
    spec: options.SpecPath,
    tags: options.Tags = None,
    cases: options.Cases = None,
    overrides: options.Overrides = None,
    arms: options.Arms = None,
    labels: options.Labels = None,
    address: options.Address = None,
    detach: options.Detach = False,
    store: options.StoreLocation = DEFAULT_STORE,
    strict: options.Strict = False,
    fail_fast: options.FailFast = False,
    time_budget: options.TimeBudget = None,
    fail_on_regression: options.FailOnRegression = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a sweep, merge its results, and print a summary.

    Example: `sweep submit configs/fft.yaml --arm main=../main/.venv --arm mine=.venv`
    """
    planned = read_plan(spec, overrides, tags, arms, cases)
    if fail_on_regression:
        _check_gate(bool(planned.spec.arms), planned.spec.measure.max_rounds)

    from orchestrator.run.errand import Errand
    from orchestrator.run.order import new_order

    order = new_order(planned, parse_labels(labels))
    errand = Errand(order, store, strict, fail_fast, time_budget, fail_on_regression)
    _dispatch(errand, address, detach=detach, as_json=as_json)


def resume(
    run: options.Run,
    failed: Annotated[
        bool, typer.Option("--failed", help="Also run the failed cases again.")
    ] = False,
    address: options.Address = None,
    detach: options.Detach = False,
    store: options.StoreLocation = DEFAULT_STORE,
    strict: options.Strict = False,
    fail_fast: options.FailFast = False,
    time_budget: options.TimeBudget = None,
    fail_on_regression: options.FailOnRegression = False,
    as_json: options.AsJson = False,
) -> None:
    """Run only what a run is missing, from its stored spec.

    Example: `sweep resume latest --failed`
    """
    from orchestrator.cluster.address import jobs_address
    from orchestrator.run.errand import Errand
    from orchestrator.run.order import Resumption, config_of
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    record = stored.read_record()
    if fail_on_regression:
        _check_gate(bool(record.spec["arms"]), record.spec["measure"]["max_rounds"])
    work = Resumption(stored.run_id, failed)
    if jobs_address(address, required=detach):
        work = replace(work, config=config_of(record))
        if record.job and store.lower().startswith(("http://", "https://")):
            store = record.job.store  # what the head calls the store that it serves
    errand = Errand(work, store, strict, fail_fast, time_budget, fail_on_regression)
    _dispatch(errand, address, detach=detach, as_json=as_json)


def drive(path: Path) -> None:
    """What a Ray job runs on the head."""
    from orchestrator.cli.driving import carry_out
    from orchestrator.run.errand import Errand, require_outside_of_ray

    errand = Errand.decode(path.read_bytes())
    require_outside_of_ray(errand.store, path.resolve().parent)
    carry_out(errand, None, as_json=True)


def cancel(
    run: options.Run,
    address: options.JobsAddress = None,
    store: options.StoreLocation = DEFAULT_STORE,
) -> None:
    """Stop a run that is under way. Its rows are kept, and `resume` can finish it.

    Example: `sweep cancel latest`
    """
    from orchestrator.cli.detached import stop_job
    from orchestrator.store.runs import Store

    console = make_console()
    if address:
        console.print(stop_job(run, address, store))
        return
    stored = Store(store).find(run)
    if (state := stored.state()) != "running":
        console.print(f"Run {stored.run_id} is {state}, so there is nothing to cancel.")
        return
    if stored.read_record().job:  # Its store may be one that we can only read.
        stop_job(stored.run_id, None, store)
    else:
        stored.cancel()
    console.print(f"Run {stored.run_id} is {_state_once_stopped(stored)}.")


def _state_once_stopped(run: "StoredRun") -> str:
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while (state := run.state()) == "running":
        if time.monotonic() > deadline:
            raise SweepError(f"Run {run.run_id} has not stopped yet. Is its driver suspended?")
        time.sleep(0.1)
    return state


def _check_gate(has_arms: bool, max_rounds: int) -> None:
    if not has_arms:
        raise UsageError("--fail-on-regression needs arms to compare. Add `arms`, or use --arm.")
    if max_rounds < 2:
        raise UsageError("--fail-on-regression needs two rounds. Raise `measure.max_rounds`.")


def _dispatch(errand: "Errand", address: str | None, *, detach: bool, as_json: bool) -> None:
    from orchestrator.cli.detached import send
    from orchestrator.cli.driving import carry_out
    from orchestrator.cluster.address import jobs_address

    if detach and (errand.strict or errand.fail_on_regression):
        raise UsageError(
            "--detach returns before there is a result, so --strict and --fail-on-regression "
            "would always pass. Leave out --detach, and the job's exit code is this command's."
        )
    if jobs := jobs_address(address, required=detach):
        send(errand, jobs, detach=detach, as_json=as_json)
    else:
        carry_out(errand, address, as_json=as_json)
