"""The commands that read a spec and run nothing."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli import options
from orchestrator.cli.output import make_console, plain, print_json_lines, print_table
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import brief_params, plural
from orchestrator.spec.shipped import shipped_names

if TYPE_CHECKING:
    from orchestrator.spec.loading import Plan

_LISTED = 200


def plan(
    spec: options.SpecPath,
    tags: options.Tags = None,
    cases: options.Cases = None,
    overrides: options.Overrides = None,
    arms: options.Arms = None,
    everything: options.Everything = False,
    as_json: options.AsJson = False,
) -> None:
    """Validate a spec and list its cases. Runs no benchmark.

    Example: `sweep plan configs/fft.yaml --tag awkward`
    """
    from orchestrator.run.agent_config import make_agent_config

    planned = read_plan(spec, overrides, tags, arms, cases)
    print_warnings(planned)
    console = make_console(stderr=as_json)
    make_agent_config(planned.spec, planned.path)  # It finds what is wrong with the files to send.
    if not planned.cases:
        from orchestrator.cli.progress import ProgressDisplay
        from orchestrator.run.driver import list_cases

        planned = list_cases(planned, ProgressDisplay(console))
    if as_json:
        print_json_lines(
            {
                "case_id": case.case_id,
                "params": case.params,
                "device": case.device,
                "threads": case.threads,
                "tags": case.tags,
            }
            for case in planned.cases
        )
    else:
        listed = planned.cases if everything else planned.cases[:_LISTED]
        print_table(
            console,
            ["case", "device", "threads", "tags", "params"],
            (
                [c.case_id, c.device, str(c.threads), ",".join(c.tags), brief_params(c.params)]
                for c in listed
            ),
            right={"threads"},
            wrapping={"params"},
        )
        if hidden := len(planned.cases) - len(listed):
            console.print(f"... and {hidden:,} more; --all or --json lists them")
    devices = Counter(case.device for case in planned.cases)
    by_device = ", ".join(f"{count:,} on {device}" for device, count in devices.items())
    measure = planned.spec.measure
    rounds = plural(measure.rounds, "round")
    if planned.spec.arms:
        rounds = (
            f"{measure.rounds} to {measure.max_rounds} rounds of {', '.join(planned.spec.arms)}"
        )
    console.print(
        plain(f"{planned.name}: {plural(len(planned.cases), 'case')} ({by_device}), {rounds}")
    )


def schema() -> None:
    """Print the JSON Schema of a spec, for editors.

    Example: `sweep schema > spec.schema.json`
    """
    from orchestrator.spec.model import json_schema

    print(json.dumps(json_schema(), indent=2))


def read_plan(
    spec: Path,
    overrides: list[str] | None,
    tags: list[str] | None,
    arms: list[str] | None,
    cases: list[str] | None = None,
) -> "Plan":
    from orchestrator.spec.loading import load_plan

    if spec.suffix == ".py":
        raise UsageError(
            f"{spec} is a benchmark. Give a YAML spec that has `benchmark: {spec}:FUNCTION`; "
            "`sweep init` writes an example."
        )
    if not spec.exists() and spec.name == str(spec) and not spec.suffix:
        raise UsageError(
            f"There is no file {spec}. The specs that come with sweep are: "
            f"{', '.join(shipped_names())}."
        )
    return load_plan(spec, overrides or [], tags or [], arms or [], cases or [])


def print_warnings(planned: "Plan") -> None:
    for warning in planned.warnings[:10]:
        make_console(stderr=True).print(plain(f"Warning: {warning}", "yellow"))
