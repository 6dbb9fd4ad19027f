import pytest

from orchestrator.model.errors import UsageError
from orchestrator.run import shipping
from sweeps.harness.protocol import Target


def shipped(project, target, patterns=()):
    files = shipping.collect_files(target, project.folder, patterns)
    return [file.path.removeprefix(f"{project.folder}/") for file in files]


def test_only_what_the_benchmark_refers_to_travels(project):
    bench = project.write("bench.py", "import torch, helper\nopen('table.csv')\nmode = 'data'")
    project.write("helper.py", "from package.inner import x")
    for name in ("package/inner.py", "table.csv", "data/huge", "unrelated.py", "torch/__init__.py"):
        project.write(name, "")
    expected = ["bench.py", "helper.py", "package/inner.py", "table.csv"]
    assert shipped(project, Target("file", str(bench), "f")) == expected


def test_a_package_beside_the_spec_travels_and_an_installed_one_does_not(project):
    project.write("mine/bench.py", "")
    assert shipped(project, Target("module", "mine.bench", "f")) == ["mine/bench.py"]
    assert shipped(project, Target("module", "installed.bench", "f")) == []


def test_a_pattern_that_matches_nothing_or_too_much_is_refused(project):
    target = Target("module", "installed", "f")
    with pytest.raises(UsageError, match="nothing matches"):
        shipped(project, target, ["*.pt"])
    with project.write("weights.pt", "").open("wb") as file:
        file.truncate(shipping.MAX_SHIPPED_BYTES + 1)
    with pytest.raises(UsageError, match=r"weights\.pt.*256 MiB"):
        shipped(project, target, ["*.pt"])
