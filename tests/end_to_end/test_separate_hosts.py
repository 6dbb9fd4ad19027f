import pytest

from tests.support.hosts import two_hosts
from tests.support.project import Project, finish, wait_until


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("only-on-the-head")
    with two_hosts(hidden_from_worker=folder) as started:
        started.folder = folder
        yield started


def test_a_worker_needs_only_python_ray_and_torch_and_no_shared_files(hosts):
    project = Project(hosts.folder, hosts.address, hosts.env)
    code = """
        import importlib.util, os
        from helper import FOLDER

        def bench(index):
            print(bool(importlib.util.find_spec("pydantic")), os.path.exists(FOLDER + "/spec.yaml"))
            return lambda: None
    """
    project.write("helper.py", f"FOLDER = {str(hosts.folder)!r}")
    project.define(code, cases=[{"grid": {"index": list(range(6))}}], threads=[1, 2])
    project.submit(prefix=hosts.on("head"))
    timed = [row for row in project.rows() if row["status"] == "ok"]
    seen = {(row["node"].split("/")[0], row["log"].splitlines()[-1]) for row in timed}
    assert seen == {("head", "True True"), ("worker", "False False")}
    # Each node declares one CPU, whatever the host has.
    assert {row["status"] for row in project.rows() if row["threads"] == 2} == {"skipped"}


def test_a_node_that_is_cut_off_loses_its_work_to_the_other(hosts):
    project = Project(hosts.folder / "cut-off", hosts.address, hosts.env)
    code = "import time\ndef bench(index): time.sleep(0.2); return int"
    project.define(code, cases=[{"grid": {"index": list(range(30))}}])
    driver = project.start("submit", "spec.yaml", prefix=hosts.on("head"))
    wait_until(
        lambda: any(
            b'"node":"worker/' in path.read_bytes() for path in project.store.glob("*/journal")
        )
    )
    hosts.cut_off_worker()
    assert "Lost worker/" in finish(driver).stdout
    assert sorted((row["param_index"], row["status"]) for row in project.rows()) == [
        (n, "ok") for n in range(30)
    ]
