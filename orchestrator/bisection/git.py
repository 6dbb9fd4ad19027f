"""The commits of a range, and copies of them. The user's repository is only read."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from orchestrator.model.errors import UsageError

# Git sets these for a hook or an alias. They would turn a command in a copy on the original.
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Commit:
    git_folder: str
    sha: str
    short: str
    subject: str


def list_commits(repository: Path, span: str) -> list[Commit]:
    """OLD and the first parents from there to NEW, so that each follows from the one before."""
    old, dots, new = span.partition("..")
    if not old or not dots or new.startswith("."):
        raise UsageError(f"--commits {span}: write OLD..NEW, such as v2.12.0..main")
    git_folder = _git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")
    first, last = (_resolve(repository, name) for name in (old, new or "HEAD"))
    listing = ["rev-list", "--no-commit-header", "--format=%H%x00%h%x00%s"]
    later = _git(repository, *listing, "--first-parent", "--reverse", f"{first}..{last}", "--")
    if not later:
        raise UsageError(f"--commits {span} holds no commit. The older one goes first.")
    lines = [_git(repository, *listing, "--max-count=1", first, "--"), *later.split("\n")]
    commits = [Commit(git_folder, *line.split("\0")) for line in lines]
    parents = _git(repository, "rev-parse", f"{commits[1].sha}^@").split()
    if parents[:1] != [first]:
        raise UsageError(
            f"--commits {span}: {old} is not among the first parents of {new or 'HEAD'}. "
            f"Start from one that is, such as {parents[0][:12] if parents else commits[1].short}."
        )
    return commits


def check_out(commit: Commit, folder: Path) -> None:
    """A clone that borrows the objects. A worktree would be entered in the user's repository."""
    _git(folder.parent, "clone", "--shared", "--no-checkout", "--", commit.git_folder, folder.name)
    _git(folder, "checkout", "--detach", commit.sha)


def environment_without_git() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_A_REPOSITORY}


def _resolve(repository: Path, name: str) -> str:
    try:
        return _git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except UsageError:
        raise UsageError(f"--commits: {repository.absolute()} has no commit `{name}`.") from None


def _git(folder: Path, *words: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *words],
            env=environment_without_git(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise UsageError("--commits needs git, which is not on the PATH.") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise UsageError(f"`git {words[0]}` failed in {folder.absolute()}: {reason}")
    return done.stdout.decode(errors="replace").rstrip("\n")
