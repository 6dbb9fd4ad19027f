"""Whole runs over real agents in this process, on nodes that differ, lag or misbehave."""

import contextlib
import io
import shutil
import time
from dataclasses import replace

import pytest

from orchestrator.cli.output import Terminal
from orchestrator.cli.progress import ProgressDisplay
from orchestrator.cluster.alone import ThisMachine
from orchestrator.cluster.base import NodeLost
from orchestrator.model.events import Progress, RunStarted, Tally
from orchestrator.node import agent, tasks, trial
from orchestrator.node.messages import NodeLimits, Ready
from orchestrator.node.topology import detect_topology
from orchestrator.run import agent_pool, recorder
from orchestrator.run.driver import Driver
from orchestrator.run.loop import Stopped
from orchestrator.run.request import NewRun, RunRequest
from orchestrator.spec.loading import load_plan
from orchestrator.store.journal import Journal
from orchestrator.store.runs import Store
from tests.support import fake_gpu_path
from tests.support.project import wait_until

BENCHMARK = "import fake_gpu\ndef bench(n, device): return int"
CASES = [{"grid": {"n": [0, 1]}}]


def submit(project, cluster=None, **stops):
    """Returns what the run printed."""
    shutil.copy(fake_gpu_path, project.folder)
    output = io.StringIO()
    work = NewRun.of(load_plan(project.folder / "spec.yaml"), {})
    request = RunRequest(work, str(project.store), **stops)
    with contextlib.closing(ProgressDisplay(Terminal(file=output, soft_wrap=True))) as display:
        run = Store(project.store).run(work.run_id)
        Driver(request, run, cluster or ThisMachine(), display).drive()
    return output.getvalue()


class WithALateNode(ThisMachine):
    """The second node has GPUs and another CPU, and answers only once the first has measured."""

    def __init__(self, project, monkeypatch):
        self._project = project
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(agent_pool, "_GRACE_S", 0)

    def nodes(self, labels):
        return [NodeLimits("early", 1, {"cuda": 0}), NodeLimits("late", 1, {"cuda": 1})]

    def start_agent(self, config, limits):
        topology = replace(detect_topology(), model=f"{limits.node} CPU")
        self._monkeypatch.setattr(agent, "detect_topology", lambda: topology)
        project = self._project

        class LateAgent(agent.Agent):
            def collect(self, shard=()):
                wait_until(lambda: project.journalled() >= 2)
                return super().collect(shard)

        return (LateAgent if limits.node == "late" else agent.Agent)(config, limits)


def test_a_late_node_holds_nothing_up_and_still_gets_every_case_for_its_hardware(
    project, monkeypatch
):
    spec = {"cases": CASES, "devices": ["cpu", "cuda"], "nodes": {"each_hardware": True}}
    project.define(BENCHMARK, **spec)
    assert "1 node yet to start" in submit(project, WithALateNode(project, monkeypatch))
    kinds = {"early CPU": "early", "late CPU": "late", "Fake GPU 16 GiB on late CPU": "late"}
    rows = project.rows()
    assert sorted((r["hardware"], r["node"], r["param_n"], r["status"]) for r in rows) == sorted(
        (hardware, node, n, "ok") for hardware, node in kinds.items() for n in (0, 1)
    )
    assert {(r["case_id"], r["hardware"], r["median_s"], 1) for r in rows} == {
        (each["case_id"], each["hardware"], each["median_s"], each["rounds"])
        for each in project.json("show", "latest")
    }


def test_late_hardware_is_on_record_before_its_rows_so_that_a_resume_knows_them(
    project, monkeypatch
):
    def append(journal, entries, real=Journal.append):
        real(journal, entries)
        if entries:
            nodes = Store(project.store).find("latest").read_record().nodes
            recorded = {offer.hardware for offers in nodes.values() for offer in offers}
            unknown.update({rows[0]["hardware"] for rows in journal.read()} - recorded)

    unknown = set()
    monkeypatch.setattr(Journal, "append", append)
    monkeypatch.setattr(recorder, "_SAVE_RECORD_EVERY_S", 600)
    project.define(BENCHMARK, cases=CASES, nodes={"each_hardware": True})
    submit(project, WithALateNode(project, monkeypatch))
    assert {row["hardware"] for row in project.rows()} == {"early CPU", "late CPU"}
    assert not unknown


def test_a_node_that_was_let_go_takes_over_from_one_that_falls_silent(project):
    class Frozen(agent.Agent):
        has_answered = False

        def assign(self, shard):
            pass

        def collect(self, shard=()):
            if self.has_answered:
                wait_until(project.journalled)
            events = super().collect()
            self.has_answered |= any(isinstance(event, Ready) for event in events)
            return events

    class ThreeNodes(ThisMachine):
        def nodes(self, labels):
            return [NodeLimits(name, 1) for name in ("frozen", "spare", "unneeded")]

        def start_agent(self, config, limits):
            started.append(limits.node)
            return (Frozen if limits.node == "frozen" else agent.Agent)(config, limits)

    started = []
    project.define("def bench(): return int")
    assert "Lost frozen for now" in submit(project, ThreeNodes(), time_budget=120)
    assert started == ["frozen", "spare", "unneeded", "spare"]
    assert [(row["node"], row["status"]) for row in project.rows()] == [("spare", "ok")]


def test_a_run_looks_for_nodes_once_more_before_it_stops_for_lack_of_them(project, monkeypatch):
    class Dying(agent.Agent):
        def collect(self, shard=()):
            if shard:
                raise NodeLost("its agent died")
            return super().collect()

    class Replaced(ThisMachine):
        """The look that follows the loss finds no node yet."""

        def __init__(self):
            self.listings = iter([["first"], []])

        def nodes(self, labels):
            return [NodeLimits(name, 1) for name in next(self.listings, ["second"])]

        def start_agent(self, config, limits):
            return (Dying if limits.node == "first" else agent.Agent)(config, limits)

    monkeypatch.setattr(agent_pool, "_LOOK_FOR_NODES_EVERY_S", 600)
    project.define("def bench(): return int")
    submit(project, Replaced())
    assert [(row["node"], row["status"]) for row in project.rows()] == [("second", "ok")]


def test_a_run_that_fits_its_nodes_asks_for_no_more(project, monkeypatch):
    class Growing(ThisMachine):
        def ask_for(self, demand, labels):
            asked.append(demand.total())

    asked = []
    monkeypatch.setattr(agent_pool, "_LOOK_FOR_NODES_EVERY_S", 0)
    project.define("def bench(): return int", {"rounds": 2})
    submit(project, Growing())
    assert len(project.rows()) == 2
    assert set(asked) == {0}


def test_a_trial_that_replies_and_exits_while_its_agent_lags_has_not_crashed(project, monkeypatch):
    class LaggingChannel(trial.Channel):
        lag_s = 0.5

        def read(self):
            time.sleep(self.lag_s)
            self.lag_s = 0
            return super().read()

    monkeypatch.setattr(trial, "Channel", LaggingChannel)
    project.define("def bench(): return int")
    submit(project)
    assert [row["status"] for row in project.rows()] == ["ok"]


def test_the_time_budget_ends_a_wait_for_nodes(project):
    project.define(BENCHMARK, cases=CASES, prepare="sleep 600")
    with pytest.raises(Stopped, match="time budget"):
        submit(project, time_budget=0.1)


def test_only_gpus_of_the_wanted_type_are_used(project):
    code = """
        import fake_gpu, torch

        def describe(index, plain=torch.cuda.get_device_properties):
            gpu = plain(index)
            gpu.name = {"fake-0": "Fake A100", "fake-1": "Fake H100"}[gpu.uuid]
            return gpu

        torch.cuda.get_device_properties = describe

        def bench(n, device):
            print(torch.cuda.get_device_properties(0).name)
            return int
    """
    project.define(code, cases=CASES, devices=["cuda"], nodes={"gpu": "h100"})
    assert "its Fake A100 does not match `nodes.gpu`" in submit(project)
    assert [(row["status"], row["hardware"][:9], row["log"]) for row in project.rows()] == [
        ("ok", "Fake H100", "Fake H100\n")
    ] * 2


def test_failed_forks_are_no_cases_fault_but_always_breaking_the_agent_is(project, monkeypatch):
    project.write(
        "site/sitecustomize.py",
        """
        import itertools, os

        # The guardian's fork and the probe's come first.
        def fork(real=os.fork, count=itertools.count()):
            if 2 <= next(count) < 8:
                raise BlockingIOError(11, "no more processes")
            return real()

        os.fork = fork
        """,
    )
    run = tasks.TaskRunner.run

    def run_or_raise(self, task, *others):
        return 1 / 0 if task.case.params["n"] else run(self, task, *others)

    monkeypatch.setattr(tasks.TaskRunner, "run", run_or_raise)
    project.define(BENCHMARK, cases=CASES, env={"PYTHONPATH": str(project.folder / "site")})
    submit(project)
    [[unlucky], [breaking]] = (project.rows_by("n")[n] for n in (0, 1))
    assert (unlucky["status"], breaking["status"]) == ("ok", "crashed")
    assert "ZeroDivisionError" in breaking["message"]


def test_a_node_whose_torch_is_replaced_runs_no_further_round(project):
    marker = project.folder / "upgraded"
    project.write(
        "site/sitecustomize.py",
        f"""
        import os

        if os.path.exists("{marker}"):
            import torch
            torch.__version__ = "99"
        """,
    )
    code = f"def bench(): open('{marker}', 'w'); return int"
    project.define(code, {"rounds": 2}, env={"PYTHONPATH": str(project.folder / "site")})

    class OneCore(ThisMachine):  # It starts no template ahead of its round.
        def nodes(self, labels):
            return [NodeLimits("only", 1)]

    with pytest.raises(Stopped, match="No node is left"):
        submit(project, OneCore())
    assert project.journalled() == 1


def test_progress_counts_the_trials_from_before_a_resume():
    output = io.StringIO()
    display = ProgressDisplay(Terminal(file=output))
    display(RunStarted("r1", Tally(unfinished=5, trials=70)))
    display(Progress(Tally(unfinished=5, trials=75), trials_left=25, elapsed_s=60))
    assert "75%, 75 trials" in output.getvalue()
