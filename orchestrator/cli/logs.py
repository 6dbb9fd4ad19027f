"""`sweep logs`."""

from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.output import make_console, plain, print_json_lines, status_text
from orchestrator.cli.progress import ProgressDisplay
from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.commands import DEFAULT_STORE
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import brief_params
from orchestrator.model.row import FAILURES


def logs(
    run: options.Run = "latest",
    case: Annotated[
        str | None,
        typer.Argument(
            metavar="[CASE]", help="A case's id or a unique prefix. Default: every failure."
        ),
    ] = None,
    driver: Annotated[
        bool, typer.Option("--driver", help="The log of a detached run's driver instead.")
    ] = False,
    address: options.JobsAddress = None,
    store: options.StoreLocation = DEFAULT_STORE,
    as_json: options.AsJson = False,
) -> None:
    """Print the output of a case's trials, or of every trial that failed.

    The log of a trial that crashed or hung holds its Python stack. Ray keeps a driver's log only
    as long as the head lives.

    Example: `sweep logs latest c1f0a9d2`
    """
    if driver or address:
        if case or as_json or not driver:
            raise UsageError("--address goes with --driver, which takes no case and no --json.")
        _print_driver_log(run, address, store)
        return

    from orchestrator.store.dataset import find_case_of, read_trials
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    columns = ["case_id", "params", "arm", "round", "node", "status", "message", "log"]
    if case:
        rows = read_trials(stored, columns, case_id=find_case_of(stored, case).case_id)
    else:
        rows = read_trials(stored, columns, status=FAILURES)
    if as_json:
        print_json_lines(rows)
        return
    console = make_console()
    if not rows:
        console.print(
            "The case has no trial yet."
            if case
            else "No trial failed. Name a case to see its output."
        )
    for row in rows:
        arm = "" if row["arm"] == DEFAULT_ARM else f", arm {row['arm']}"
        place = f"round {row['round']}{arm}" + (f" on {row['node']}" if row["node"] else "")
        console.say(f"{row['case_id']} {brief_params(row['params'])}, {place}", "bold")
        console.print(status_text(row["status"]), plain(row["message"] or ""))
        console.say((row["log"] or "(no output)").rstrip() + "\n")


def _print_driver_log(run: str, address: str | None, store: str) -> None:
    from orchestrator.run.job import find_job
    from orchestrator.run.remote import EventReader

    jobs, job_id = find_job(run, address, store)
    reader = EventReader(ProgressDisplay(make_console()))
    for line in jobs.log(job_id).rstrip("\n").split("\n"):
        reader.read(line)
