import contextlib
import os
import secrets
from pathlib import Path

import pytest

from tests.support.project import linux_only, two_cores, wait_until

pytestmark = linux_only


@two_cores
def test_trials_stay_inside_the_drivers_affinity_mask(project):
    cpu = min(os.sched_getaffinity(0))
    project.define("def bench(): return int", threads=[1, 2])
    project.submit(prefix=["taskset", "-c", str(cpu)])
    assert {row["threads"]: row["cpus"] for row in project.rows()} == {1: [cpu], 2: None}


@pytest.fixture
def small_memory():
    """A command prefix that runs in a control group with 1.5 GiB, below this process's own."""
    groups = dict(
        line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    version_1 = "memory" in groups
    parent = f"memory{groups['memory']}" if version_1 else groups[""].lstrip("/")
    group = Path("/sys/fs/cgroup", parent, f"sweep-test-{secrets.token_hex(3)}")
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            (group / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text("1536M")
        except OSError:
            pytest.skip("cannot make a memory control group here")
        yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]
        wait_until(lambda: not (group / "cgroup.procs").read_text())


def test_a_kill_by_the_kernel_for_memory_costs_one_oom_row(project, small_memory):
    code = "import torch\ndef bench(mib): return lambda: torch.ones(mib * 2**18)"
    project.define(code, cases=[{"grid": {"mib": [1, 4096]}}])
    project.submit(prefix=small_memory, expect=1)
    assert {row["param_mib"]: row["status"] for row in project.rows()} == {1: "ok", 4096: "oom"}
