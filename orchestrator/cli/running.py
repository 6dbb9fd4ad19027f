"""The commands that run trials."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from orchestrator.api import DEFAULT_STORE
from orchestrator.cli import options
from orchestrator.cli.output import make_console, plain, print_error, print_json_lines
from orchestrator.cli.planning import print_warnings, read_plan
from orchestrator.errors import ExitCode, UsageError
from orchestrator.formatting import format_seconds, plural

if TYPE_CHECKING:
    from orchestrator.cli.progress import ProgressDisplay
    from orchestrator.cluster.base import Cluster
    from orchestrator.store.runs import StoredRun


def submit(
    spec: options.SpecPath,
    tags: options.Tags = None,
    overrides: options.Overrides = None,
    address: options.Address = None,
    store: options.StoreLocation = DEFAULT_STORE,
    strict: options.Strict = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a sweep, merge its results, and print a summary.

    Example: `sweep submit configs/fft.yaml --set measure.rounds=3`
    """
    planned = read_plan(spec, overrides, tags)

    from orchestrator.run import driver
    from orchestrator.store.runs import Store

    console = make_console(stderr=as_json)
    runs = Store(store)
    with _running(console, address, store, as_json) as (cluster, progress):
        print_warnings(planned)
        run = driver.submit(planned, runs, cluster, progress)
    _conclude(console, run, store, strict=strict, as_json=as_json)


def resume(
    run: options.Run,
    failed: Annotated[
        bool, typer.Option("--failed", help="Also run the failed cases again.")
    ] = False,
    address: options.Address = None,
    store: options.StoreLocation = DEFAULT_STORE,
    strict: options.Strict = False,
    as_json: options.AsJson = False,
) -> None:
    """Run only what a run is missing, from its stored spec.

    Example: `sweep resume latest --failed`
    """
    from orchestrator.run import driver
    from orchestrator.store.runs import Store

    console = make_console(stderr=as_json)
    stored = Store(store).find(run)
    with _running(console, address, store, as_json) as (cluster, progress):
        driver.resume(stored, cluster, progress, failed=failed)
    _conclude(console, stored, store, strict=strict, as_json=as_json)


def repro(
    run: options.Run,
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case's id, or a unique prefix.")],
    under: Annotated[
        str, typer.Option(metavar="COMMAND", help="Start it under this, such as 'gdb --args'.")
    ] = "",
    store: options.StoreLocation = DEFAULT_STORE,
) -> None:
    """Run one case here, in the foreground, for a debugger or a profiler. Stores nothing.

    Example: `sweep repro latest c1f0a9d2 --under 'perf record -g'`
    """
    from orchestrator.run.driver import changed_files
    from orchestrator.run.job import make_job
    from orchestrator.run.repro import reproduce
    from orchestrator.spec.model import Spec
    from orchestrator.store.runs import Store

    try:
        wrapper = shlex.split(under)
    except ValueError as error:
        raise UsageError(f"--under: {error}") from None
    console = make_console()
    stored = Store(store).find(run)
    record, chosen = stored.read_record(), stored.find_case(case)
    job = make_job(Spec.model_validate(record.spec), Path(record.spec_path))
    console.print(plain(f"{record.benchmark} {chosen}"))
    for path in changed_files(record.file_digests, job):
        console.print(plain(f"{path} has changed since the run; using it as it is now", "yellow"))
    row = reproduce(job, chosen, job.arms[0], wrapper, console.print)
    if row["status"] != "ok":
        console.print(plain(f"{row['status']}: {row['message']}", "red"))
        raise typer.Exit(ExitCode.DONE if row["status"] == "skipped" else ExitCode.CASE_FAILED)
    blocks = f"{plural(len(row['samples_s']), 'block')} of {plural(row['calls_per_block'], 'call')}"
    console.print(
        f"ok: {format_seconds(row['median_s'])} a call, the median of {blocks}", *row["flags"]
    )


@contextlib.contextmanager
def _running(
    console: Console, address: str | None, store: str, as_json: bool
) -> Iterator[tuple["Cluster", "ProgressDisplay"]]:
    from orchestrator.cli.progress import ProgressDisplay
    from orchestrator.cluster.address import choose_cluster
    from orchestrator.run.driver import Unfinished

    cluster = choose_cluster(address)
    console.print(plain(f"Running on {cluster.description}"))
    try:
        with contextlib.closing(ProgressDisplay(console)) as progress:
            yield cluster, progress
    except Unfinished as stop:
        words = ["resume", stop.run_id, *(["--address", address] if address else [])]
        command = options.command_line(store, *words)
        print_error(f"{stop}\nThe rows so far are saved. To run the rest: {command}")
        if as_json:
            print_json_lines([{"run_id": stop.run_id, "state": "interrupted"}])
        raise typer.Exit(stop.exit_code) from None
    except KeyboardInterrupt:
        print_error("Interrupted before any trial had started.")
        raise typer.Exit(ExitCode.INTERRUPTED) from None


def _conclude(
    console: Console, run: "StoredRun", store: str, *, strict: bool, as_json: bool
) -> None:
    from orchestrator.cli.views import print_final_summary

    print_final_summary(console, run, store)
    tally = run.read_record().tally
    if as_json:
        print_json_lines([{"run_id": run.run_id, "state": "finished", **tally.model_dump()}])
    if not tally.ok and not tally.failed:
        raise UsageError("The benchmark skipped every case, so nothing was measured.")
    raise typer.Exit(
        ExitCode.CASE_FAILED if tally.failed or (strict and tally.skipped) else ExitCode.DONE
    )
