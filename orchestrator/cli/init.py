"""`sweep init`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.output import make_console
from orchestrator.model.errors import UsageError

_FILES = {"spec.yaml": "spec.yaml", "bench.py": "bench.py.txt"}


def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Made if need be.")] = Path(),
) -> None:
    """Write a working spec and benchmark to start from.

    Example: `sweep init my-sweep`
    """
    for name in _FILES:
        if (folder / name).exists():
            raise UsageError(f"{folder / name} exists, so nothing was written. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in _FILES.items():
            (folder / name).write_bytes((files(__package__) / "starter" / source).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}") from None
    spec, benchmark = (folder / name for name in _FILES)
    make_console().say(
        f"Wrote {spec} and {benchmark}. Next:\n  sweep submit {shlex.quote(str(spec))}"
    )
