"""The `sweep` command."""

import logging
import sys

import typer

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
    tracking,
)
from orchestrator.cli.output import print_error
from orchestrator.errors import ExitCode, SweepError
from orchestrator.interrupts import handle_interrupts

app = typer.Typer(
    help="Benchmark sweeps for PyTorch, on one machine or a Ray cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    planning.plan,
    running.submit,
    running.resume,
    running.cancel,
    inspecting.runs,
    inspecting.status,
    inspecting.show,
    inspecting.logs,
    comparing.compare,
    downloading.download,
    scheduling.nightly,
    tracking.history,
    bisecting.bisect,
    serving.serve,
    diagnosing.repro,
    diagnosing.doctor,
    planning.schema,
):
    app.command()(command)
app.command(hidden=True)(running.drive)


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
