"""The wheel, installed where it cannot see the checkout."""

import subprocess
import sys
import tomllib
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.hosts import bare_python
from tests.support.project import REPOSITORY, Project


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dist"))
    return next(WheelBuilder(str(REPOSITORY)).build(directory=folder, versions=["standard"]))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """It has only the declared dependencies, so one that is missing from that list shows."""
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    python = bare_python(tmp_path_factory.mktemp("venv"), declared)
    install = ["--python", python, "install", "--quiet", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], env={}, check=True)
    return python


@pytest.fixture
def newcomer(python, tmp_path):
    project = Project(tmp_path, command=[python.with_name("sweep")])
    project.env.pop("PYTHONPATH", None)
    return project


def test_the_wheel_has_every_file_of_the_packages_and_the_shipped_specs(wheel):
    command = ["git", "ls-files", "orchestrator", "sweeps", "configs"]
    tracked = subprocess.check_output(command, cwd=REPOSITORY, text=True).split()
    wanted = {f"orchestrator/{name}" if name.startswith("configs") else name for name in tracked}
    assert wanted - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_what_init_writes_runs_and_is_never_overwritten(newcomer):
    assert newcomer.sweep("--version").stdout.startswith("sweep 0.")
    newcomer.sweep("init")
    newcomer.submit("--set=measure={rounds: 1, min_time: 0}")
    assert [row["status"] for row in newcomer.rows()] == ["ok"] * 6
    assert "exists" in newcomer.sweep("init", expect=2).stderr


def test_a_shipped_spec_runs_by_name_on_ray(newcomer, cluster):
    newcomer.env |= cluster.env
    quick = ["--set=measure={rounds: 1, min_time: 0}", "--set=devices=[cpu]", "--set=threads=[1]"]
    newcomer.sweep("submit", "fft", "--tag=awkward", "--address", cluster.address, *quick)
    rows = newcomer.rows()
    assert {row["status"] for row in rows} == {"ok"}
    assert {row["python_path"] for row in rows} == {sys.executable}  # the nodes' own


def test_the_shell_completes_commands_specs_and_runs(newcomer):
    newcomer.write("specs/mine.yaml", "")
    newcomer.write("sweep-results/r20260101-000000-abcdef/run.json", "")
    for typed, offered in {
        "sub": ["submit"],
        "submit s": ["specs/mine.yaml", "stack"],
        "show r": ["r20260101-000000-abcdef"],
    }.items():
        words = {"COMP_WORDS": f"sweep {typed}", "COMP_CWORD": str(len(typed.split()))}
        newcomer.env |= {"_SWEEP_COMPLETE": "complete_bash", **words}
        assert newcomer.sweep().stdout.split() == offered
