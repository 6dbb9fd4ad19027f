"""The builds to search: a list of the user's own, or commits that are built when needed."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Protocol

import sweeps
from orchestrator.bisection.git import Commit, check_out, environment_without_git
from orchestrator.bisection.search import BrokenBuild
from orchestrator.model.arm import Arm
from orchestrator.model.errors import UsageError
from orchestrator.node.template import tail_of
from orchestrator.node.workspace import harness_command
from sweeps.harness.processes import describe_exit

_LOG_LINES_SHOWN = 5


class Builds(Protocol):
    names: Sequence[str]  # oldest first

    def title(self, place: int) -> str:
        """Its name, with whatever else helps a reader to know it."""

    def path(self, place: int) -> str:
        """What an arm runs. Raises BrokenBuild."""


class ListedBuilds:
    """They need not exist on this machine, as it is the nodes that run them."""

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


class CommitBuilds:
    def __init__(
        self,
        commits: Sequence[Commit],
        command: str,
        product: Path,
        folder: Path,
        say: Callable[[str], None],
    ) -> None:
        """`product` is what the command leaves in a commit's checkout."""
        if product.is_absolute() or ".." in product.parts:
            raise UsageError(
                f"--build-output {product}: give a path inside the checkout, such as .venv"
            )
        self.names: Sequence[str] = [commit.short for commit in commits]
        self._commits = commits
        self._command = command
        self._product = product
        self._folder = folder.absolute()
        self._say = say

    def title(self, place: int) -> str:
        return f"{self.names[place]} ({self._commits[place].subject})"

    def path(self, place: int) -> str:
        commit = self._commits[place]
        recipe = hashlib.sha256(os.fsencode(self._command)).hexdigest()[:8]
        home = self._folder / f"{commit.sha[:12]}-{recipe}"
        home.mkdir(parents=True, exist_ok=True)
        checkout, done, log = home / "checkout", home / "done", home / "build.log"
        with (home / "lock").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another search may be building the same commit.
            if not (done.exists() and (checkout / self._product).exists()):
                done.unlink(missing_ok=True)
                self._say(f"Building {self.title(place)}, with its output in {log}")
                shutil.rmtree(checkout, ignore_errors=True)
                check_out(commit, checkout)
                self._build(commit, checkout, log, lock)
                done.touch()
        return str(checkout / self._product)

    def _build(self, commit: Commit, checkout: Path, log: Path, lock: IO[bytes]) -> None:
        # The harness's shell ends, with all that it started, when we close its input or die.
        shell = harness_command(Arm(), Path(sweeps.__file__).parents[1], "shell")
        with (
            log.open("w+b") as output,
            subprocess.Popen(
                [*shell, self._command],
                cwd=checkout,
                env=environment_without_git() | {"SWEEP_COMMIT": commit.sha},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            ) as process,
        ):
            if code := process.wait():
                tail = "\n".join(tail_of(output).splitlines()[-_LOG_LINES_SHOWN:])
                raise BrokenBuild(f"The build of {commit.short} {describe_exit(code)}: {tail}")
        if not (checkout / self._product).exists():
            raise BrokenBuild(
                f"The build of {commit.short} left no {self._product} in {checkout}. "
                "Name what it makes with --build-output."
            )


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sweep/builds")
