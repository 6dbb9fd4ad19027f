"""The latest release, taken from this checkout's history, for benchmarks to run beside it."""

import atexit
import compileall
import functools
import shutil
import subprocess
import tempfile

from tests.support.project import REPOSITORY, Project

COMMIT = "f604369"


@functools.cache
def _source():
    folder = tempfile.mkdtemp(prefix="sweep-release-")
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", COMMIT])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Both sides start from bytecode, as an installed package does.
    for root in (folder, REPOSITORY):
        for package in ("orchestrator", "sweeps"):
            compileall.compile_dir(f"{root}/{package}", quiet=1)
    return folder


def released_project(folder):
    return Project(folder, env={"PYTHONPATH": _source()})
