"""Supplies the builds to search: the user's own, or commits that it builds when needed."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from orchestrator.bisection.git import Commit, check_out, environment_without_git
from orchestrator.bisection.search import BrokenBuild
from orchestrator.model.errors import UsageError
from orchestrator.node.template import tail_of
from orchestrator.node.workspace import start_shell
from sweeps.harness.processes import describe_exit

_LOG_LINES_SHOWN = 5


class Builds(Protocol):
    names: Sequence[str]  # oldest first

    def title(self, place: int) -> str:
        """Returns the build's name and, for a commit, its subject."""

    def path(self, place: int) -> str:
        """Returns the interpreter or binary that an arm runs. Raises BrokenBuild."""


class ListedBuilds:
    """The user's builds. They must exist on the nodes, but need not exist here."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        if len(names) < 2:
            raise UsageError(
                "Name two builds or more after the spec, oldest first, "
                "or give --commits OLD..NEW with --build-command COMMAND."
            )
        paths = [self.path(place) for place in range(len(names))]
        for place, path in enumerate(paths):
            if path in paths[:place]:
                raise UsageError(f"The build {names[place]} is listed twice.")

    def title(self, place: int) -> str:
        return self.names[place]

    def path(self, place: int) -> str:
        name = self.names[place]
        found = name if Path(name).exists() else shutil.which(name) or name
        return str(Path(found).expanduser().absolute())


@dataclass
class CommitBuilds:
    commits: Sequence[Commit]
    command: str
    product: Path  # what the command leaves in a commit's checkout
    folder: Path
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        if self.product.is_absolute() or ".." in self.product.parts:
            raise UsageError(
                f"--build-output {self.product}: give a path inside the checkout, such as .venv"
            )
        self.names: Sequence[str] = [commit.short for commit in self.commits]

    def title(self, place: int) -> str:
        return f"{self.names[place]} ({self.commits[place].subject})"

    def path(self, place: int) -> str:
        commit = self.commits[place]
        recipe = hashlib.sha256(os.fsencode(self.command)).hexdigest()[:8]
        home = self.folder.absolute() / f"{commit.sha[:12]}-{recipe}"
        home.mkdir(parents=True, exist_ok=True)
        checkout, done, log = home / "checkout", home / "done", home / "build.log"
        with (home / "lock").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another search may be building the same commit.
            if not (done.exists() and (checkout / self.product).exists()):
                done.unlink(missing_ok=True)
                self.say(f"Building {self.title(place)}, with its output in {log}")
                shutil.rmtree(checkout, ignore_errors=True)
                check_out(commit, checkout)
                self._build(commit, checkout, log, lock)
                done.touch()
        return str(checkout / self.product)

    def _build(self, commit: Commit, checkout: Path, log: Path, lock: IO[bytes]) -> None:
        env = environment_without_git() | {"SWEEP_COMMIT": commit.sha}
        with (
            log.open("w+b") as output,
            start_shell(self.command, checkout, env, output, [lock.fileno()]) as process,
        ):
            if code := process.wait():
                tail = "\n".join(tail_of(output).splitlines()[-_LOG_LINES_SHOWN:])
                raise BrokenBuild(f"The build of {commit.short} {describe_exit(code)}: {tail}")
        if not (checkout / self.product).exists():
            raise BrokenBuild(
                f"The build of {commit.short} left no {self.product} in {checkout}. "
                "Name what it makes with --build-output."
            )


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sweep/builds")
