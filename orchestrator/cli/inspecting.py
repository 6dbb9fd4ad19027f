"""The commands that read the store."""

import json
from typing import Annotated, Any

import typer

from orchestrator.api import DEFAULT_STORE
from orchestrator.cli import options
from orchestrator.cli.output import (
    make_console,
    plain,
    print_json_lines,
    print_table,
    status_text,
)
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import brief_params, format_params, plural
from orchestrator.model.labels import parse_labels
from orchestrator.model.row import FAILURES

_LISTED_RUNS = 20
_LISTED_CASES = 500


def runs(
    name: options.SweepName = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.WantedLabels = None,
    store: options.StoreLocation = DEFAULT_STORE,
    everything: options.Everything = False,
    as_json: options.AsJson = False,
) -> None:
    """List the runs in the store, newest first.

    Example: `sweep runs --store /data/sweeps`
    """
    from orchestrator.cli.views import describe_tally, describe_time
    from orchestrator.store.runs import Selection, Store

    selection = Selection(name, since, until, parse_labels(labels))
    stored = Store(store).select(selection)[::-1]
    shown = stored if everything or as_json else stored[:_LISTED_RUNS]
    listed = [(run.state(record), record) for run, record in shown]
    if as_json:
        print_json_lines(record.overview(state) for state, record in listed)
        return
    console = make_console()
    if not stored:
        none = f"There are no runs in {store}. Start one with `sweep submit SPEC`."
        console.print(plain(none if selection == Selection() else f"No run in {store} matches."))
        return
    rows: list[list[Any]] = [
        [
            record.run_id,
            record.name,
            status_text(state),
            describe_time(record),
            describe_tally(record.tally),
            format_params(record.labels),
        ]
        for state, record in listed
    ]
    print_table(
        console,
        ["run", "sweep", "state", "took", "cases", "labels"],
        rows,
        wrapping={"sweep", "cases", "labels"},
    )
    if not everything and len(stored) > _LISTED_RUNS:
        console.print(f"... and {len(stored) - _LISTED_RUNS:,} more; --all lists them")


def status(
    run: options.Run = "latest",
    store: options.StoreLocation = DEFAULT_STORE,
    as_json: options.AsJson = False,
) -> None:
    """Say how a run stands, and where it came from.

    Example: `sweep status latest`
    """
    from orchestrator.cli.views import describe_tally, describe_time
    from orchestrator.model.arm import DEFAULT_ARM
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    state, record = stored.state(), stored.read_record()
    if as_json:
        print_json_lines([record.overview(state)])
        return
    as_job = ["--detach", "--address", record.job.address] if record.job else []
    facts = [
        ("Run", record.run_id),
        ("State", state),
        ("Because", state == "interrupted" and record.stop_reason),
        ("Cases", f"{describe_tally(record.tally)} ({plural(record.tally.trials, 'trial')})"),
        ("Sweep", f"{record.name}, from {record.spec_path}"),
        ("Labels", format_params(record.labels)),
        ("Revision", record.revision),
        ("Started", f"{record.created_at.astimezone():%Y-%m-%d %H:%M:%S %Z}"),
        ("Took", describe_time(record)),
        ("Ran on", record.cluster),
        ("Job", record.job and f"{record.job.submission_id} at {record.job.address}"),
        *(
            ("Node", f"{node}: {'; '.join(each.hardware for each in offers)}")
            for node, offers in record.nodes.items()
        ),
        *(
            ("Software", each if arm == DEFAULT_ARM else f"{arm}: {each}")
            for arm, builds in record.software.items()
            for each in builds
        ),
        ("Dataset", state == "finished" and stored.dataset_location),
        (
            "Next",
            state not in ("running", "finished")
            and options.command_line(store, "resume", record.run_id, *as_job),
        ),
    ]
    make_console().print(plain("\n".join(f"{name:<9} {fact}" for name, fact in facts if fact)))


def show(
    run: options.Run = "latest",
    tags: options.Tags = None,
    store: options.StoreLocation = DEFAULT_STORE,
    everything: options.Everything = False,
    as_json: options.AsJson = False,
) -> None:
    """Show each case's time: the median of its rounds, and the spread between them.

    Example: `sweep show latest --tag awkward`
    """
    from orchestrator.cli.views import describe_tally, print_cases
    from orchestrator.results.reading import read_summary
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    cases = read_summary(stored).to_pylist(maps_as_pydicts="strict")
    if tags:
        cases = [case for case in cases if set(tags).intersection(case["tags"])]
        if not cases:
            raise UsageError(
                f"No recorded case of {stored.run_id} has the tag {' or '.join(tags)}."
            )
    console = make_console(stderr=as_json)
    if as_json:
        print_json_lines({**case, "params": json.loads(case["params"])} for case in cases)
    else:
        print_cases(console, cases if everything else cases[:_LISTED_CASES])
        if not everything and len(cases) > _LISTED_CASES:
            console.print(
                f"... and {len(cases) - _LISTED_CASES:,} more; --all or --json lists them"
            )
    console.print(
        f"Run {stored.run_id}, {stored.state()}: {describe_tally(stored.read_record().tally)}"
    )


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

    Example: `sweep logs latest c1f0a9d2`
    """
    if driver or address:
        if case or as_json or not driver:
            raise UsageError("--address goes with --driver, which takes no case and no --json.")
        from orchestrator.cli.detached import print_driver_log

        print_driver_log(run, address, store)
        return

    import pyarrow.compute as pc

    from orchestrator.model.arm import DEFAULT_ARM
    from orchestrator.store.dataset import trial_batches
    from orchestrator.store.runs import Store

    stored = Store(store).find(run)
    wanted = (
        pc.field("case_id") == stored.find_case(case).case_id
        if case
        else pc.field("status").isin(FAILURES)
    )
    columns = ["case_id", "params", "arm", "round", "node", "status", "message", "log"]
    rows = [
        row for batch in trial_batches(stored, columns) for row in batch.filter(wanted).to_pylist()
    ]
    if as_json:
        print_json_lines({**row, "params": json.loads(row["params"])} for row in rows)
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
        console.print(
            plain(f"{row['case_id']} {brief_params(json.loads(row['params']))}, {place}", "bold")
        )
        console.print(status_text(row["status"]), plain(row["message"] or ""))
        console.print(plain((row["log"] or "(no output)").rstrip() + "\n"))
