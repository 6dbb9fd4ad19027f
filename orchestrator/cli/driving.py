"""Being a run's driver: its progress, its last words and its exit code."""

import contextlib
from collections.abc import Iterator

import typer
from rich.console import Console

from orchestrator.cli import options, views
from orchestrator.cli.comparing import exit_code_of, print_comparison
from orchestrator.cli.output import make_console, plain, print_error, print_json_lines
from orchestrator.cli.planning import print_warnings
from orchestrator.cli.progress import ProgressDisplay
from orchestrator.cluster.address import choose_cluster
from orchestrator.model.errors import ExitCode, SweepError, UsageError
from orchestrator.results.reading import compare_stored
from orchestrator.run import driver
from orchestrator.run.errand import Errand
from orchestrator.run.loop import StopConditions
from orchestrator.run.order import Order
from orchestrator.store.runs import Store
from orchestrator.store.stored_run import StoredRun


def carry_out(errand: Errand, address: str | None, *, as_json: bool) -> None:
    work, stops = errand.work, StopConditions(errand.fail_fast, errand.time_budget)
    console, cluster = make_console(stderr=as_json), choose_cluster(address)
    console.print(plain(f"Running on {cluster.description}"))
    run = _open_store(errand).run(work.run_id)
    run.storage.require_writable()
    with _watching(console, errand, address, as_json) as progress:
        if isinstance(work, Order):
            print_warnings(work.plan)
            driver.submit(work, run, cluster, progress, stops)
        else:
            driver.resume(work, run, cluster, progress, stops)
    _conclude(console, run, errand, as_json)


def _open_store(errand: Errand) -> Store:
    try:
        return Store(errand.store)
    except SweepError as error:
        if errand.work.ray_job and errand.store.startswith("s3://"):
            advice = (
                "That is on the head, which needs its own keys and endpoint. Yours are not sent."
            )
            raise type(error)(f"{error}\n{advice}") from None
        raise


@contextlib.contextmanager
def _watching(
    console: Console, errand: Errand, address: str | None, as_json: bool
) -> Iterator[ProgressDisplay]:
    work, store = errand.work, errand.store
    address = work.ray_job.address if work.ray_job else address
    progress = ProgressDisplay(console)
    try:
        with contextlib.closing(progress):
            yield progress
    except (KeyboardInterrupt, SweepError, OSError) as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        code = getattr(
            error, "exit_code", ExitCode.INTERRUPTED if is_interrupt else ExitCode.NOT_FINISHED
        )
        if not progress.run_id and not is_interrupt:
            raise
        if progress.run_id or not isinstance(work, Order):
            words = ["resume", work.run_id, *(["--address", address] if address else [])]
            print_error(
                f"{str(error) or 'Interrupted.'}\nThe rows so far are saved. "
                f"To run the rest: {options.command_line(store, *words)}"
            )
            if as_json:
                # A job is signalled only when it is cancelled.
                is_cancel = code == ExitCode.INTERRUPTED and (work.ray_job or not is_interrupt)
                state = "cancelled" if is_cancel else "interrupted"
                print_json_lines([{"run_id": work.run_id, "state": state}])
        else:
            print_error("Interrupted before any trial had started.")
        raise typer.Exit(code) from None


def _conclude(console: Console, run: StoredRun, errand: Errand, as_json: bool) -> None:
    store, strict = errand.store, errand.strict
    record = run.read_record()
    tally = record.tally
    code = ExitCode.CASE_FAILED if tally.failed or (strict and tally.skipped) else ExitCode.DONE
    console.print()
    if record.spec["arms"] and (tally.ok or tally.failed):
        comparison = compare_stored([run])
        print_comparison(console, comparison, store)
        code = max(code, exit_code_of(comparison, fail_on_regression=errand.fail_on_regression))
    else:
        views.print_results(console, run)
    views.print_next_steps(console, run, store)
    if as_json:
        print_json_lines([{"run_id": run.run_id, "state": "finished", **tally.model_dump()}])
    if not tally.ok and not tally.failed:
        raise UsageError("Every case was skipped, so there is no result.")
    raise typer.Exit(code)
