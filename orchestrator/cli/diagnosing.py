"""The commands that measure without storing anything: one case, or the nodes themselves."""

import shlex
from typing import Annotated, Any

import typer

from orchestrator.api import DEFAULT_STORE
from orchestrator.cli import options
from orchestrator.cli.output import make_console, plain, print_json_lines
from orchestrator.model.errors import ExitCode, UsageError
from orchestrator.model.formatting import format_bytes, format_seconds, plural


def repro(
    run: options.Run,
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case's id, or a unique prefix.")],
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the baseline.")] = None,
    under: Annotated[
        str, typer.Option(metavar="COMMAND", help="Start it under this, such as 'gdb --args'.")
    ] = "",
    store: options.StoreLocation = DEFAULT_STORE,
) -> None:
    """Run one case here, in the foreground, for a debugger or a profiler. Stores nothing.

    Example: `sweep repro latest c1f0a9d2 --under 'perf record -g'`
    """
    from orchestrator.run.order import config_of
    from orchestrator.run.provenance import changed_files
    from orchestrator.run.repro import reproduce
    from orchestrator.spec.problems import suggest
    from orchestrator.store.runs import Store

    try:
        wrapper = shlex.split(under)
    except ValueError as error:
        raise UsageError(f"--under: {error}") from None
    console = make_console()
    stored = Store(store).find(run)
    record, chosen = stored.read_record(), stored.find_case(case)
    config = config_of(record)
    arms = {each.name: each for each in config.arms}
    if arm is not None and arm not in arms:
        raise UsageError(f"The run has no arm `{arm}`; {suggest(arm, arms)}")
    chosen_arm = config.arms[0] if arm is None else arms[arm]
    console.print(plain(f"{chosen_arm.prefix}{record.benchmark} {chosen}"))
    for path in changed_files(record, config):
        console.print(plain(f"{path} has changed since the run; using it as it is now", "yellow"))
    row = reproduce(config, chosen, chosen_arm, wrapper, console.print)
    if row["status"] != "ok":
        console.print(plain(f"{row['status']}: {row['message']}", "red"))
        raise typer.Exit(ExitCode.DONE if row["status"] == "skipped" else ExitCode.CASE_FAILED)
    blocks = plural(len(row["samples_s"]), "block")
    if calls := row["calls_per_block"]:  # A binary may not say.
        blocks += f" of {plural(calls, 'call')}"
    console.print(
        f"ok: {format_seconds(row['median_s'])} a call, the median of {blocks}", *row["flags"]
    )


def doctor(
    address: Annotated[
        str | None,
        typer.Option(
            "--address",
            metavar="ADDRESS",
            help="A Ray head as host:port, or `local`. Default: as for `submit`.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Report each node's topology, settings, noise and versions, with advice.

    Example: `sweep doctor --address head:6379`
    """
    from orchestrator.cli.progress import ProgressDisplay
    from orchestrator.cluster.address import choose_cluster
    from orchestrator.run.doctor import examine

    console = make_console(stderr=as_json)
    cluster = choose_cluster(address)
    console.print(plain(f"Examining {cluster.description}"))
    reports = examine(cluster, ProgressDisplay(console))
    if as_json:
        print_json_lines(reports)
        return
    for report in reports:
        console.print(plain(f"\n{report['node']}", "bold"))
        for name, fact in _facts(report):
            console.print(plain(f"  {name:<9} {fact}", "yellow" if name == "Advice" else ""))
    if len({report["torch_version"] for report in reports}) > 1:
        console.print(
            "\nThe nodes have different versions of torch. Install one everywhere.", style="yellow"
        )


def _facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    facts = [
        ("CPU", report["cpu"] + (", in a virtual machine" if report["virtual"] else "")),
        (
            "Cores",
            f"{report['usable_cores']} usable of {report['cores']}, "
            f"each with {format_bytes(report['own_cache_bytes'])} of its own cache; "
            f"{plural(report['sockets'], 'socket')}, {plural(report['numa_nodes'], 'NUMA node')}",
        ),
        ("SMT", "on" if report["smt"] else "off, or hidden"),
        ("Governor", report["governor"] or "not exposed"),
        *(("GPU", f"{count} x {name}") for name, count in report["gpus"].items()),
        ("Software", "torch {torch_version}, Python {python_version}, {os}".format(**report)),
    ]
    if report["noise"]:
        noise = (
            "{within_trials:.1%} within trials, {between_trials:.1%} between; "
            "{stolen:.1%} of the time stolen, {preempted:.1%} preempted"
        )
        facts.append(("Noise", noise.format(**report["noise"])))
    return facts + [("Advice", advice) for advice in report["advice"] or ["none"]]
