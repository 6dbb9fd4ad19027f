"""Decides whether two trials measured the same software. No other module does."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

Key = TypeVar("Key")


class Build(NamedTuple):
    """The software that a trial ran, wherever it was installed. Each field is a column."""

    torch_version: str | None
    torch_revision: str | None
    torch_digest: str | None
    module_digest: str | None
    env: str | None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Build":
        return cls._make(map(row.get, cls._fields))

    def __str__(self) -> str:
        """`run.json` stores this text and `resume` compares it, so its wording must not change."""
        revision = (self.torch_revision or "")[:10]
        return (
            f"torch {self.torch_version} ({revision}, libraries {self.torch_digest})"
            + ("" if self.env in ("{}", None) else f" with {self.env}")
            + (f", and a benchmark module {self.module_digest}" if self.module_digest else "")
        )


class Installation(NamedTuple):
    """A build, and where it was installed. Other packages may differ from one place to the next."""

    build: Build
    python_path: str | None
    torch_path: str | None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Installation":
        return cls(Build.of(row), row.get("python_path"), row.get("torch_path"))

    def __str__(self) -> str:
        return f"{self.python_path} with {self.build} from {self.torch_path}"


INSTALLATION_COLUMNS = [*Build._fields, "python_path", "torch_path"]


def builds_key(by_arm: Iterable[Mapping[str, Any]]) -> str:
    """Returns the arms' builds as one string, which is quick to hash and is stored with a node."""
    fields = [field for row in by_arm for field in map(row.get, Build._fields) if field]
    return sys.intern(" ".join(fields))


def describe_builds(
    sides: Mapping[Key, Collection[Installation]], *, with_commit: bool = False
) -> dict[Key, list[str]]:
    """Names each side's builds briefly, or in full where two different ones would read the same."""

    def brief(each: Installation) -> str:
        version, commit = each.build.torch_version, with_commit and each.build.torch_revision
        torch = version and f"torch {version}{f' ({commit[:10]})' if commit else ''}"
        return ", ".join(filter(None, [torch, each.python_path])) or "an unknown build"

    # Variables are left out, since they may be secrets and reports are passed around.
    builds: dict[str, set[Build]] = {}
    for each in (each for side in sides.values() for each in side):
        builds.setdefault(brief(each), set()).add(each.build._replace(env=None))

    def name(each: Installation) -> str:
        full = f"{each.build._replace(env=None)}, {each.python_path}"
        return brief(each) if len(builds[brief(each)]) == 1 else full

    return {key: list(dict.fromkeys(map(name, side))) for key, side in sides.items()}
