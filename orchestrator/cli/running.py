"""The commands that start, resume and stop runs."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from orchestrator.api import DEFAULT_STORE
from orchestrator.cli import options
from orchestrator.cli.comparing import exit_code_of, print_comparison
from orchestrator.cli.output import make_console, plain, print_error, print_json_lines
from orchestrator.cli.planning import print_warnings, read_plan
from orchestrator.errors import ExitCode, SweepError, UsageError

if TYPE_CHECKING:
    from orchestrator.cli.progress import ProgressDisplay
    from orchestrator.cluster.base import Cluster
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
    _check_gate(bool(planned.spec.arms), fail_on_regression)

    from orchestrator.run import driver
    from orchestrator.run.loop import Stops
    from orchestrator.run.order import new_order
    from orchestrator.store.runs import Store

    order = new_order(planned, options.parse_labels(labels))
    console = make_console(stderr=as_json)
    runs = Store(store)
    with _running(console, address, store, as_json) as (cluster, progress):
        print_warnings(planned)
        run = driver.submit(order, runs, cluster, progress, Stops(fail_fast, time_budget))
    _conclude(console, run, store, strict, fail_on_regression, as_json)


def resume(
    run: options.Run,
    failed: Annotated[
        bool, typer.Option("--failed", help="Also run the failed cases again.")
    ] = False,
    address: options.Address = None,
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
    from orchestrator.run import driver
    from orchestrator.run.loop import Stops
    from orchestrator.store.runs import Store

    console = make_console(stderr=as_json)
    stored = Store(store).find(run)
    _check_gate(bool(stored.read_record().spec["arms"]), fail_on_regression)
    with _running(console, address, store, as_json, stored.run_id) as (cluster, progress):
        driver.resume(stored, cluster, progress, Stops(fail_fast, time_budget), failed=failed)
    _conclude(console, stored, store, strict, fail_on_regression, as_json)


def cancel(run: options.Run, store: options.StoreLocation = DEFAULT_STORE) -> None:
    """Stop a run that is under way. Its rows are kept, and `resume` can finish it.

    Example: `sweep cancel latest`
    """
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    if (state := stored.state()) != "running":
        make_console().print(f"Run {stored.run_id} is {state}, so there is nothing to cancel.")
        return
    stored.cancel()
    deadline = time.monotonic() + _CANCEL_PATIENCE_S
    while (state := stored.state()) == "running":
        if time.monotonic() > deadline:
            raise SweepError(f"Run {stored.run_id} has not stopped yet. Is its driver suspended?")
        time.sleep(0.1)
    make_console().print(f"Run {stored.run_id} is {state}.")


def _check_gate(has_arms: bool, fail_on_regression: bool) -> None:
    if fail_on_regression and not has_arms:
        raise UsageError("--fail-on-regression needs arms to compare. Add `arms`, or use --arm.")


@contextlib.contextmanager
def _running(
    console: Console, address: str | None, store: str, as_json: bool, run_id: str | None = None
) -> Iterator[tuple["Cluster", "ProgressDisplay"]]:
    from orchestrator.cli.progress import ProgressDisplay
    from orchestrator.cluster.address import choose_cluster

    cluster = choose_cluster(address)
    console.print(plain(f"Running on {cluster.description}"))
    progress = ProgressDisplay(console)
    try:
        with contextlib.closing(progress):
            yield cluster, progress
    except (KeyboardInterrupt, SweepError, OSError) as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        if not progress.run_id and not is_interrupt:
            raise
        if run_id := progress.run_id or run_id:
            words = ["resume", run_id, *(["--address", address] if address else [])]
            print_error(
                f"{str(error) or 'Interrupted.'}\nThe rows so far are saved. "
                f"To run the rest: {options.command_line(store, *words)}"
            )
            if as_json:
                print_json_lines([{"run_id": run_id, "state": "interrupted"}])
        else:
            print_error("Interrupted before any trial had started.")
        code = getattr(
            error, "exit_code", ExitCode.INTERRUPTED if is_interrupt else ExitCode.NOT_FINISHED
        )
        raise typer.Exit(code) from None


def _conclude(
    console: Console,
    run: "StoredRun",
    store: str,
    strict: bool,
    fail_on_regression: bool,
    as_json: bool,
) -> None:
    from orchestrator.cli import views
    from orchestrator.results import compare_stored

    record = run.read_record()
    tally = record.tally
    code = ExitCode.CASE_FAILED if tally.failed or (strict and tally.skipped) else ExitCode.DONE
    console.print()
    if record.spec["arms"] and (tally.ok or tally.failed):
        comparison = compare_stored([run])
        print_comparison(console, comparison, store)
        code = max(code, exit_code_of(comparison, fail_on_regression=fail_on_regression))
    else:
        views.print_results(console, run)
    views.print_next_steps(console, run, store)
    if as_json:
        print_json_lines([{"run_id": run.run_id, "state": "finished", **tally.model_dump()}])
    if not tally.ok and not tally.failed:
        raise UsageError("Every case was skipped, so there is no result.")
    raise typer.Exit(code)
