"""What the shell offers for an argument."""

from pathlib import Path

import typer

from orchestrator.model.commands import default_store
from orchestrator.spec.shipped import shipped_names

_RUNS_OFFERED = 50


def specs(incomplete: str) -> list[str]:
    folder, slash, _ = incomplete.rpartition("/")
    beside = sorted(Path(folder + slash).expanduser().glob("*"))
    files = [path for path in beside if path.suffix in (".yaml", ".yml")]
    # A folder is offered by its specs, since a shell would put a space after its bare name.
    files += [spec for path in beside if path.name[0] != "." for spec in path.glob("*.y*ml")]
    offers = [folder + slash + str(path.relative_to(beside[0].parent)) for path in files]
    return [each for each in [*offers, *shipped_names()] if each.startswith(incomplete)]


def runs(context: typer.Context, incomplete: str) -> list[str]:
    """Only from a folder: a key press should not wait for a network."""
    store = context.params.get("store") or default_store()
    found = sorted(path.parent.name for path in Path(store).expanduser().glob("r*/run.json"))
    offers = [each for each in [*found, "latest"] if each.startswith(incomplete)]
    return offers[-_RUNS_OFFERED:]
