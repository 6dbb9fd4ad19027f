"""`sweep explain`."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Terminal, make_console, print_error, print_json_lines
from orchestrator.cli.progress import ProgressDisplay
from orchestrator.model.case import Case
from orchestrator.model.commands import DEFAULT_STORE, command_line
from orchestrator.model.comparison import Comparison
from orchestrator.model.errors import UsageError
from orchestrator.model.events import Event, LogLine, Profiled
from orchestrator.model.formatting import format_seconds
from orchestrator.model.profiles import CaseProfile

if TYPE_CHECKING:
    from orchestrator.store.stored_run import StoredRun

_FAR_FASTER = 3  # more than a disturbed core accounts for


def explain(
    run: options.Run = "latest",
    case: Annotated[
        str | None,
        typer.Argument(
            metavar="[CASE]", help="A case's id, or a unique prefix. Default: the worst change."
        ),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write a page with a flame graph (.html), or a trace for Perfetto (.json).",
        ),
    ] = None,
    address: options.Address = None,
    store: options.StoreLocation = DEFAULT_STORE,
    everything: options.Everything = False,
    as_json: options.AsJson = False,
) -> None:
    """Say where a case's time and memory go, and why its arms differ.

    It reads the run's profile of the case, or else takes one now.

    A new profile is not stored. It runs where `submit` would, on the hardware with the case's
    worst change if it can, and without `prepare`. If the case fails in every arm, the exit code
    is 1.

    Every figure is for one call, on average. `self` is an operator's time without the operators
    that it calls. `alloc` is what it allocates, even if it frees that again.

    - A Google Benchmark binary cannot be profiled, nor can a benchmark that keeps torch's
      profiler running.
    - Operators on the benchmark's own threads, or in its child processes, show as time outside
      any operator.
    - Values and scalar arguments are not compared, so `pow(2.1)` against `pow(2)` is a slower
      kernel.
    - A profile is of repeated calls, even if the run made only one in each trial.
    - The flame graph has no Python frames if a call spends over 0.2 s outside operators.
    - A trace has up to 10,000 operators for each arm. On a GPU its times include the profiler's
      cost.

    Example: `sweep explain latest c1f0a9d2 -o why.html -o trace.json`
    """
    from orchestrator.reports import html
    from orchestrator.reports.profiles import export, terminal
    from orchestrator.reports.profiles.sections import sections_of
    from orchestrator.results.profiles import explain_profile, read_profiles
    from orchestrator.results.reading import compare_stored
    from orchestrator.store.backends.files import atomic_write
    from orchestrator.store.dataset import find_case_of
    from orchestrator.store.runs import Store

    for path in outputs or []:
        if path.suffix.lower() not in (".html", ".json"):
            raise UsageError(f"The name {path.name} must end in .html or .json")
    console = make_console(stderr=as_json)
    stored = Store(store).find(run)
    record, comparison = stored.read_record(), None
    with contextlib.suppress(UsageError):  # It has one arm, or no pair of times.
        comparison = compare_stored([stored]) if record.spec["arms"] else None
    if case is None and comparison:
        case = comparison.worst_case_id
    if case is None:
        raise UsageError(
            f"No case of run {record.run_id} is slower or faster, so name one. "
            f"`{command_line(store, 'show', record.run_id)}` lists them."
        )
    chosen = find_case_of(stored, case)
    console.say(f"{record.benchmark} {chosen}")
    profiles, warnings = read_profiles(stored, record, [chosen.case_id])
    for warning in (unreadable := list(warnings)):  # Now, since taking a new one may fail.
        console.say(f"Warning: {warning}", "yellow")
    if not profiles:
        hardware = _hardware_of(stored, chosen, comparison)
        profiles = [_profile_now(stored, chosen, hardware, address, console, warnings)]
    warnings += _warn_of_other_times(stored, profiles)
    explained = [(profile, explain_profile(comparison, profile)) for profile in profiles]
    sections = [section for each in explained for section in sections_of(*each)]
    for warning in warnings[len(unreadable) :]:
        console.say(f"Warning: {warning}", "yellow")
    for section in sections:
        console.print()
        for line in terminal.render(section, console.width, everything=everything):
            console.print(line)
    for path in outputs or []:
        if path.suffix.lower() == ".html":
            text = html.render_profile(record.benchmark, chosen, sections, warnings)
        else:
            text = json.dumps(export.trace(profiles))
        with atomic_write(path) as file:
            file.write(text.encode())
        console.say(f"Wrote {path}")
    if as_json:
        print_json_lines(line for each in explained for line in export.json_lines(*each))


def _warn_of_other_times(run: "StoredRun", profiles: list[CaseProfile]) -> Iterator[str]:
    from orchestrator.store.dataset import read_trials

    columns = ["case_id", "params", "hardware", "arm", "median_s"]
    rows = read_trials(run, columns, case_id=profiles[0].case_id)
    for each in profiles:
        for arm, profile in each.arms.items():
            own = [row for row in rows if (row["hardware"], row["arm"]) == (each.hardware, arm)]
            times = [row["median_s"] for row in own if row["median_s"]]
            if times and min(times) > _FAR_FASTER * profile.time_s:
                yield (
                    f"A call took {format_seconds(min(times))} or more in the run, but "
                    f"{format_seconds(profile.time_s)} here{f' in {arm}' * (len(each.arms) > 1)}. "
                    "A profile is of repeated calls, which may skip the first call's work."
                )


def _hardware_of(run: "StoredRun", case: Case, comparison: Comparison | None) -> list[str]:
    """Lists the hardware that measured the case, starting with that of its worst change."""
    from orchestrator.store.dataset import read_trials

    arms = comparison.arms if comparison else []
    results = [each for arm in arms for each in arm.results if each.case.case_id == case.case_id]
    kinds = [each.hardware for each in sorted(results, key=lambda r: r.severity, reverse=True)]
    rows = read_trials(run, ["case_id", "params", "hardware"], case_id=case.case_id)
    return [*filter(None, dict.fromkeys([*kinds, *(row["hardware"] for row in rows)]))]


def _profile_now(
    run: "StoredRun",
    case: Case,
    hardware: list[str],
    address: str | None,
    console: Terminal,
    warnings: list[str],
) -> CaseProfile:
    from orchestrator.results.stored_spec import stored_spec
    from orchestrator.run.agent_config import config_of
    from orchestrator.run.execute import execute
    from orchestrator.run.provenance import changed_files
    from orchestrator.run.request import ProfileCase, RunRequest

    record = run.read_record()
    spec = stored_spec(run)
    if spec.is_binary:
        raise UsageError(
            "Only a benchmark that runs in Python can be profiled. For a binary, try "
            f"`sweep repro {record.run_id} {case.case_id} --under 'perf record -g'`."
        )
    config = config_of(run)
    warnings += [f"{path} has changed since the run." for path in changed_files(record, config)]
    display, profiles = ProgressDisplay(console), []

    def on_event(event: Event) -> None:
        if isinstance(event, Profiled):
            profiles.append(event.profile)
        elif isinstance(event, LogLine) and event.is_warning:
            warnings.append(event.text)
        else:
            display(event)

    work = ProfileCase(record.run_id, case, hardware, spec.nodes, record.software)
    outcome = execute(RunRequest(work, "", address, config=config), on_event)
    if not profiles:
        if not outcome.is_reported:
            print_error(outcome.error)
        raise typer.Exit(outcome.exit_code)
    return profiles[0]
