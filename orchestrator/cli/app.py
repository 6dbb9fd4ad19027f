"""The `sweep` command."""

import logging
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from orchestrator.cli import (
    bisecting,
    comparing,
    diagnosing,
    downloading,
    inspecting,
    planning,
    running,
    scheduling,
    serving,
    starting,
    tracking,
)
from orchestrator.cli.output import print_error
from orchestrator.cluster.interrupts import handle_interrupts
from orchestrator.model.errors import ExitCode, SweepError
from orchestrator.spec.shipped import sweep_version


def _without_types_of_switches(params: list[Any]) -> list[Any]:
    """Typer writes `<bool>` after a switch, as if it took a value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_switches(super().get_params(ctx))


app = typer.Typer(
    cls=_Group,
    help="Benchmark sweeps for PyTorch, on one machine or a Ray cluster.",
    no_args_is_help=True,
    epilog="New here? Try `sweep submit fft`, or `sweep init` for a sweep of your own.",
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Run": [starting.init, planning.plan, running.submit, running.resume, running.cancel],
    "Look": [
        inspecting.runs,
        inspecting.status,
        inspecting.show,
        inspecting.logs,
        comparing.compare,
        downloading.download,
    ],
    "Track": [scheduling.nightly, tracking.history, bisecting.bisect, serving.serve],
    "Diagnose": [diagnosing.repro, diagnosing.doctor, planning.schema],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=panel)(command)
app.command(hidden=True)(running.drive)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"sweep {sweep_version()}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="Warning: %(message)s", level=logging.WARNING)
    handle_interrupts()
    try:
        app(prog_name="sweep")
    except SweepError as error:
        print_error(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(ExitCode.NOT_FINISHED)
