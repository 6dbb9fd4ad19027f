"""What a trial has started ends, even if all the processes that would end it are killed at once."""

import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from orchestrator.node.strays import kill_marked, marks_of, new_mark
from sweeps.harness.processes import set_mark
from tests.support.project import finish, is_running, linux_only, wait_until

pytestmark = linux_only

BENCHMARK = """
    import os, pathlib, subprocess, time

    def bench():
        started = pathlib.Path(os.environ["STARTED"])
        if not started.exists():
            daemon = "env -i setsid sleep 600 > /dev/null 2>&1 & echo $!"
            stray = int(subprocess.check_output(daemon, shell=True))
            started.with_suffix(".new").write_text(f"{os.getpid()} {stray}")
            started.with_suffix(".new").rename(started)
            time.sleep(600)
        return int
"""


@pytest.fixture
def bystander():
    """It has the mark of another run's template."""
    mark = new_mark(Path("sweep-workspace-other"))
    with subprocess.Popen(["sleep", "600"], preexec_fn=lambda: set_mark(mark)) as process:
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("with_the_agent", "wrapper_exit"), [(False, None), (True, None), (False, "$?"), (False, "0")]
)
def test_a_daemon_ends_when_its_template_and_guardian_are_both_killed(
    project, tmp_path, bystander, with_the_agent, wrapper_exit
):
    started = tmp_path / "started"
    project.env["TMPDIR"] = str(tmp_path)  # Another test's agent would clean up too.
    wrapper = tmp_path / "python.sh"  # Without `exec`, so it outlives the guardian.
    wrapper.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit {wrapper_exit}\n')
    wrapper.chmod(0o700)
    python = {"python": str(wrapper)} if wrapper_exit else {}
    project.define(BENCHMARK, env={"STARTED": str(started)}, **python)
    driver = project.start("submit", "spec.yaml")
    wait_until(started.exists)
    trial, stray = (psutil.Process(int(pid)) for pid in started.read_text().split())
    try:
        # The template, the guardian, and the driver, which is its own agent without Ray.
        victims = trial.parents()[: 2 + with_the_agent]
        for step in ("suspend", "kill"):
            for process in reversed(victims):
                with contextlib.suppress(psutil.NoSuchProcess):
                    getattr(process, step)()
        finish(driver, -9 if with_the_agent else 0)
        if with_the_agent:
            project.sweep("resume", "latest")
        wait_until(lambda: not is_running(stray.pid), 10)
    finally:
        driver.kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            stray.kill()
    assert [row["status"] for row in project.rows()] == ["ok"]
    assert bystander.poll() is None


def test_a_copy_of_a_workspace_does_not_share_its_marks_but_a_link_does(tmp_path):
    original = tmp_path / "first" / "sweep-workspace-a"
    original.mkdir(parents=True)
    (tmp_path / "link").symlink_to(original.parent)
    assert new_mark(original) not in marks_of(tmp_path / "second" / original.name)
    assert new_mark(original) in marks_of(tmp_path / "link" / original.name)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its group")
def test_a_daemon_is_found_after_it_changes_its_group(tmp_path):
    mark = new_mark(tmp_path)
    with subprocess.Popen(["sleep", "20"], group=1, preexec_fn=lambda: set_mark(mark)) as daemon:
        kill_marked([mark])
    assert daemon.returncode == -9


def test_a_run_that_a_stray_started_ends_the_other_strays_but_not_itself(project, tmp_path):
    abandoned = tmp_path / "sweep-workspace-abandoned"
    abandoned.mkdir()
    (abandoned / "lock").touch()
    project.env["TMPDIR"] = str(tmp_path)
    project.define("def bench(): return int")
    ours, theirs = marks_of(abandoned)[:2]
    with subprocess.Popen(["sleep", "60"], preexec_fn=lambda: set_mark(theirs)) as stray:
        finish(project.start("submit", "spec.yaml", preexec_fn=lambda: set_mark(ours)), 0)
    assert stray.returncode == -9
    assert not abandoned.exists()
