"""The cases of every file that a spec names."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from sweeps.adapters.operator_benchmark.files import BenchmarkFile, base_folder
from sweeps.adapters.operator_benchmark.rehearsal import rehearse
from sweeps.harness.failures import Failure
from sweeps.harness.protocol import Message, Target


def list_cases(target: Target) -> list[Message]:
    """A file that cannot be imported becomes one failing case, if other files have cases."""
    folder = base_folder(target)
    cases: list[Message] = []
    broken: dict[str, str] = {}
    for path in target.files():
        file = BenchmarkFile(folder, path.relative_to(folder).as_posix())
        try:
            with _imports_undone(path.parent, file.import_root):
                cases += _cases_of(file)
        except (Exception, SystemExit) as error:
            broken[file.name] = _describe(error, path)
    if not cases:
        raise Failure(
            "\n".join(f"cannot import {name}{problem}" for name, problem in broken.items())
            or f"{target.location} registers no case that can be set up here; "
            "a file must call `generate_pt_test` or its like when it is imported"
        )
    # Its own tags and devices are unknown, and selecting by them must not hide the failure.
    tags = sorted({tag for case in cases for tag in case["tags"]})
    return cases + [
        {"params": {"name": name, "file": name}, "device": None, "tags": tags} for name in broken
    ]


def _cases_of(file: BenchmarkFile) -> list[Message]:
    return [
        {
            "params": {**entry.params, "name": file.portable(name), "pass": pass_},
            "device": entry.registration.device,
            "tags": entry.tags,
        }
        for entry in file.read()
        for pass_, name in rehearse(entry.registration).items()
    ]


@contextlib.contextmanager
def _imports_undone(*folders: Path) -> Iterator[None]:
    """A trial imports one file alone, so no file may see what another did to a shared module."""
    search_path, known = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        sys.path[:] = search_path
        for name in sys.modules.keys() - known:
            top = name.partition(".")[0]
            if any((each / top).is_dir() or (each / f"{top}.py").is_file() for each in folders):
                del sys.modules[name]


def _describe(error: BaseException, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    place = f", line {lines[-1]}" if lines else ""
    return f"{place}: {type(error).__name__}: {error}"
