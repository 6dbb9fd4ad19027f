"""Records the code that a node's trials import, and notices when any of it changes."""

import hashlib
import os
import threading
from pathlib import Path

from orchestrator.model.arm import Arm
from orchestrator.model.row import Row
from orchestrator.model.sources import COMPILED_SUFFIXES, Checkout, TreeFile
from orchestrator.node.messages import AgentConfig, Imports
from orchestrator.node.template import CannotLoad, Template
from orchestrator.node.workspace import Workspace
from sweeps.harness.protocol import Imported, is_installed

_MOST_HASHED = 4 * 2**20  # The start of a library has its build id.
_DIGITS = 12
_NOT_DATA = (".py", ".md")
# Shared, so that a message pickles one of them, and not one for each row.
_NO_NEWS = {each: Imports(has_untracked=each) for each in (False, True)}


class ImportedCode:
    def __init__(self, config: AgentConfig, workspace: Workspace) -> None:
        self._config = config
        self._workspace = workspace
        self._untracked = tuple(config.untracked)
        self._files: dict[str, tuple[int, int, str]] = {}  # by path: mtime, size and digest
        self._news: dict[str, str] = {}
        self._has_untracked = False
        self._unimported: dict[str, str] = {}  # by arm
        self._lock = threading.Lock()

    def columns(self, template: Template, imported: Imported) -> Row:
        """Describes the code of a trial. Raises CannotLoad if a file has changed."""
        arm, target = template.arm, self._config.target
        checkout = self._config.snapshot.checkouts[arm.name] if self._config.snapshot else None
        modules: dict[str, str] = {}
        own, has_untracked = [], target.location.startswith(self._untracked)
        with self._lock:
            for name, file in sorted(self._without_torch(template, imported).items()):
                digest, path = self._digest(*file), self._workspace.with_original_paths(file[0])
                if not is_installed(path):
                    own.append((name, digest))
                    has_untracked |= path.startswith(self._untracked)
                if (package := name.partition(".")[0]) not in modules:
                    modules[package] = self._describe_place(path, name.count("."), checkout)
            self._has_untracked |= has_untracked
            code = ascii([own, self._unimported_digest(arm, checkout)])
        row: Row = {"modules": modules or None, "code_digest": _hash(code.encode())}
        if checkout:
            is_dirty = checkout.is_changed or (has_untracked and not checkout.revision)
            row["arm_revision"] = checkout.commit + "-dirty" * is_dirty
        return row

    def take_news(self) -> Imports:
        with self._lock:
            news, self._news = self._news, {}
            return Imports(news, self._has_untracked) if news else _NO_NEWS[self._has_untracked]

    def _without_torch(self, template: Template, imported: Imported) -> Imported:
        """An installed torch, and what it imports at first, is checked but has its own columns."""
        own = {}
        for name, file in (template.imports | imported).items():
            if is_installed(file[0]) and (name in template.imports or name.startswith("torch.")):
                self._digest(*file, is_news=False)
            else:
                own[name] = file
        template.imports = {name: own[name] for name in own.keys() & template.imports.keys()}
        return own

    def _digest(self, path: str, mtime_ns: int, size: int, *, is_news: bool = True) -> str:
        known, imported = self._files.get(path), (mtime_ns, size)
        # The copies cannot be edited, but a benchmark may generate a module among them.
        is_copy = path.startswith(str(self._workspace.root))
        try:
            # The file is looked at again, since it may have been edited while the trial ran.
            if known and known[:2] == imported and (is_copy or _version(path) == imported):
                return known[2]
            with Path(path).open("rb") as file:
                digest = _hash(b"%d %s" % (size, file.read(_MOST_HASHED)))
            is_as_imported = _version(path) == imported
        except FileNotFoundError:
            if not known:
                return ""  # The benchmark made it, and has removed it.
            raise _changed(path) from None
        if not is_copy:
            if digest != known[2] if known else not is_as_imported:
                raise _changed(path)
            if is_news and not known:
                self._news[path] = digest
        self._files[path] = (mtime_ns, size, digest)
        return digest

    def _describe_place(self, path: str, depth: int, checkout: Checkout | None) -> str:
        """Returns a module's top package. A revision's is written as git would: `commit:path`."""
        depth += path.endswith("/__init__.py")
        place = Path(path).parents[depth - 1] if 0 < depth < path.count("/") else Path(path)
        snapshot = self._config.snapshot
        if snapshot and checkout and checkout.revision and not is_installed(path):
            name = os.path.relpath(path, snapshot.root)
            is_shared = any(each.path == name for each in snapshot.shared) or any(
                each.path == path for each in self._config.files
            )
            if place.is_relative_to(snapshot.root) and not is_shared:
                return f"{checkout.commit[:10]}:{place.relative_to(snapshot.root)}"
        return str(place)

    def _unimported_digest(self, arm: Arm, checkout: Checkout | None) -> str:
        """Covers what an arm may run without importing it: a binary, C++ or a package's data."""
        if arm.name not in self._unimported:
            parts: list[object] = []
            if self._config.is_binary:
                binary = Path(self._workspace.target_of(arm).location)
                parts.append(binary.is_file() and _hash(binary.read_bytes()))
            if checkout:
                paths = [each.path for each in checkout.files]
                packages = tuple(
                    path.removesuffix("__init__.py") for path in paths if "/__init__.py" in path
                )
                parts += [
                    each
                    for each in checkout.files
                    if each.path.endswith(COMPILED_SUFFIXES)
                    or (each.path.startswith(packages) and not each.path.endswith(_NOT_DATA))
                ]
                parts += self._changed_data(checkout)
            self._unimported[arm.name] = _hash(ascii(parts).encode())
        return self._unimported[arm.name]

    def _changed_data(self, checkout: Checkout) -> list[TreeFile]:
        """Returns the files that another arm has in another form, and that some module names."""
        snapshot = self._config.snapshot
        assert snapshot
        everywhere = set.intersection(*(set(each.files) for each in snapshot.checkouts.values()))
        shared = {os.path.relpath(each.path, snapshot.root) for each in self._config.files}
        code = b"".join(snapshot.contents[f.digest] for f in checkout.files if f.path[-3:] == ".py")
        return [
            each
            for each in sorted(set(checkout.files) - everywhere)
            if each.path not in shared
            and not each.path.endswith(_NOT_DATA)
            and os.fsencode(Path(each.path).name) in code
        ]


def _version(path: str) -> tuple[int, int]:
    stat = Path(path).stat()
    return stat.st_mtime_ns, stat.st_size


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


def _changed(path: str) -> CannotLoad:
    return CannotLoad(f"{path} was changed during the run. Restore it, or submit a new run")
