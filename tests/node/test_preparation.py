import contextlib
import sys
from dataclasses import replace

import pytest

from orchestrator.node.agent import Agent
from orchestrator.node.messages import NodeLimits, Notice, Ready, Unusable
from orchestrator.run.agent_config import make_agent_config
from orchestrator.spec.loading import load_plan
from tests.support.project import is_running, linux_only, wait_until

BENCHMARK = "def bench():\n    return lambda: None\n"
# It starts a process that leaves its session, and then never ends.
ENDLESS = "setsid sleep 600 & echo $! $$ > {0}/new; mv {0}/new {0}/pids; sleep 600"


def config_of(project, prepare, **spec):
    """Its interpreter is missing unless the command makes it, which spares importing torch."""
    spec = {"python": str(project.folder / "venv"), **spec}
    plan = load_plan(project.define(BENCHMARK, prepare=prepare, **spec))
    return make_agent_config(plan.spec, plan.path)


def outcomes(*configs):
    """How the start of an agent ends for each config, when they all start together."""
    with contextlib.ExitStack() as stack:
        agents = [
            stack.enter_context(contextlib.closing(Agent(k, NodeLimits("n")))) for k in configs
        ]
        return [
            wait_until(lambda a=agent: [e for e in a.collect() if not isinstance(e, Notice)])[0]
            for agent in agents
        ]


def test_a_shipped_script_makes_the_interpreter_and_gets_no_token(project, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    monkeypatch.setenv("BUILD_FLAVOUR", "plain")
    project.write(
        "make.sh",
        f"""
        mkdir -p $1/venv/bin
        echo "$BUILD_FLAVOUR,$RAY_AUTH_TOKEN" > $1/seen
        printf '#!/bin/sh\\nexec {sys.executable} "$@"' > $1/venv/bin/python
        chmod +x $1/venv/bin/python
        """,
    )
    [ready] = outcomes(config_of(project, f"sh make.sh {project.folder}", files=["make.sh"]))
    assert isinstance(ready, Ready), ready
    assert (project.folder / "seen").read_text() == "plain,\n"


def test_a_host_runs_the_command_once_for_each_scope(project, monkeypatch):
    command = f"sleep 0.2; echo >> {project.folder}/count"
    outcomes(config_of(project, command), config_of(project, command))
    assert (project.folder / "count").read_text() == "\n"
    monkeypatch.setenv("SWEEP_PREPARE_SCOPE", "night")
    config = config_of(project, command)
    assert config.prepare_scope == "night"
    outcomes(config)
    outcomes(replace(config, seed=1))
    assert (project.folder / "count").read_text() == "\n\n"


def test_a_failed_command_is_reported_with_its_last_output_and_is_not_taken_for_done(project):
    config = config_of(project, "seq 100000; echo no compiler >&2; exit 3")
    for event in outcomes(config, config):
        assert isinstance(event, Unusable)
        assert event.reason.startswith("`prepare` exited with code 3")
        assert event.reason.endswith("100000\nno compiler")
        assert len(event.reason) < 3000


@linux_only
@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_the_command_and_its_children_end_with_their_agent(project, ending):
    config, pids = config_of(project, ENDLESS.format(project.folder)), project.folder / "pids"
    if ending == "closed":
        with contextlib.closing(Agent(config, NodeLimits("n"))) as agent:
            wait_until(pids.exists)
            assert agent.collect() == [Notice("n", "running `prepare`")]
    else:
        driver = project.start("submit", "spec.yaml")
        wait_until(pids.exists)
        driver.kill()
        driver.communicate()
    wait_until(lambda: not any(is_running(int(pid)) for pid in pids.read_text().split()))


def test_listing_a_benchmarks_cases_does_not_run_the_command(project):
    project.write("add_test.py", "")
    spec = project.write_spec(
        {"operator_benchmark": "add_test.py"}, python="venv", prepare=f"touch {project.folder}/ran"
    )
    assert "cannot start" in project.sweep("plan", spec, expect=2).stderr
    assert not (project.folder / "ran").exists()
