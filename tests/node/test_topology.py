import subprocess
import sys
import time

import pytest

from orchestrator.model.task import Task
from orchestrator.node import topology
from orchestrator.node.agent import Agent
from orchestrator.node.messages import NodeLimits
from orchestrator.node.topology import Core, read_topology
from orchestrator.run.agent_config import make_agent_config
from orchestrator.spec.loading import load_plan


@pytest.fixture
def machine(project):
    """Two NUMA nodes of two cores, where CPUs n and n + 4 are SMT siblings."""
    for cpu in range(8):
        folder = f"sys/devices/system/cpu/cpu{cpu}"
        project.write(f"{folder}/topology/thread_siblings_list", f"{cpu % 4},{cpu % 4 + 4}\n")
        project.write(f"{folder}/node{cpu % 4 // 2}", "")
        for level, size, shared in [(2, "2048K", f"{cpu % 4},{cpu % 4 + 4}"), (3, "32768K", "0-7")]:
            for name, text in {
                "level": str(level),
                "size": size,
                "shared_cpu_list": shared,
            }.items():
                project.write(f"{folder}/cache/index{level}/{name}", text)
    project.write("proc/cpuinfo", "model name\t: Some  CPU 9000\n")
    return project


def test_smt_siblings_are_one_core_with_one_name_under_any_mask(machine):
    whole = read_topology(machine.folder, set(range(8)))
    assert whole.cores == [Core(0, 0, 0), Core(1, 1, 0), Core(2, 2, 1), Core(3, 3, 1)]
    assert (whole.has_smt, whole.own_cache_bytes) == (True, 2 * 2**20)
    assert whole.model == "Some CPU 9000"
    assert read_topology(machine.folder, {5, 7}).cores == [Core(1, 5, 0), Core(3, 7, 1)]


@pytest.mark.parametrize(
    "files",
    [
        {"cpu_atom/cpus": "2-3,6,7"},
        {
            f"system/cpu/cpu{cpu}/cpu_capacity": str([1024, 1000, 400, 400][cpu % 4])
            for cpu in range(8)
        },
    ],
    ids=["Intel", "Arm"],
)
def test_a_hybrid_cpus_two_kinds_of_core_are_never_mixed(machine, files):
    for name, text in files.items():
        machine.write(f"sys/devices/{name}", text)
    whole, slow = (read_topology(machine.folder, cpus) for cpus in (set(range(8)), {2, 3}))
    assert ([core.id for core in whole.cores], whole.model) == ([0, 1], "Some CPU 9000")
    assert whole.notes() == ["its efficiency cores are left unused"]
    assert (len(slow.cores), slow.model) == (2, "Some CPU 9000, efficiency cores")


@pytest.mark.parametrize(
    ("membership", "files", "capacity"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 4),
    ],
)
def test_a_quota_on_any_ancestor_caps_the_cores(machine, membership, files, capacity):
    machine.write("proc/self/cgroup", membership)
    for name, text in files.items():
        machine.write(f"sys/fs/cgroup/{name}", text)
    found = read_topology(machine.folder, set(range(8)))
    assert (found.capacity(None), found.capacity(1)) == (capacity, 1)


def test_on_macos_trials_run_unpinned_and_the_node_says_so(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(subprocess, "check_output", lambda *_, **__: "Apple M2\n8\n")
        mac = topology.detect_topology()
    monkeypatch.setattr("orchestrator.node.agent.detect_topology", lambda: mac)
    plan = load_plan(project.define("def bench(): return int"))
    agent = Agent(make_agent_config(plan.spec, plan.path), NodeLimits("mac"))
    agent.assign([Task(plan.cases[0], "Apple M2", 0)])
    events, deadline = [], time.monotonic() + 60
    while len(events) < 2 and time.monotonic() < deadline:
        events += agent.collect()
    agent.close()
    ready, finished = events
    assert "unpinned" in ready.notes[0]
    assert (finished.rows[0]["status"], finished.rows[0]["cpus"]) == ("ok", None)
