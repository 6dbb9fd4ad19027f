"""Examines each node of a cluster: its hardware, faults and noise, and what would mend them."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.cluster.base import Cluster
from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.build import Build
from orchestrator.model.case import Case
from orchestrator.model.errors import SweepError, UsageError
from orchestrator.model.events import OnEvent
from orchestrator.model.row import Row
from orchestrator.model.task import Task
from orchestrator.node.holders import SUSPENDED
from orchestrator.node.messages import AgentEvent, Faulted, Finished, Lost, Ready, Unusable
from orchestrator.run.agent_config import make_agent_config
from orchestrator.run.agent_pool import open_pool
from orchestrator.run.provenance import KnownHosts
from orchestrator.spec.model import Spec
from sweeps.devices import DEVICES

_SPEC = Spec.model_validate(
    {
        "benchmark": "sweeps.devices.checkup:small_matmul_on",
        "devices": list(DEVICES),  # so that GPUs are looked for
        "measure": {"min_time": 0.3, "packing": "never"},
    }
)
_TRIALS = 8
_SOFTWARE = ("os", "python_version", "torch_version")
_HARDWARE = ("cpu", "cores", "usable_cores", "sockets", "numa_nodes", "own_cache_bytes", "smt")
_QUIET_SPREAD = 0.03
_QUIET_LOSS = 0.01


@dataclass
class Examination:
    ready: Ready
    rows: list[Row] = field(default_factory=list)
    problem: str | None = None  # what kept its noise from being measured
    faults: list[str] = field(default_factory=list)
    pending: Counter[str] = field(default_factory=Counter)  # trials, by hardware

    def tasks(self) -> list[Task]:
        """Returns trials that measure its noise, and one for each kind of card."""
        tasks = []
        for offer in self.ready.offers:
            count = self.pending[offer.hardware] = _TRIALS if offer.device == "cpu" else 1
            case = Case.of(_SPEC.benchmark_name, "{}", offer.device, 1)
            tasks += [Task(case, offer.hardware, 0)] * count
        return tasks

    def take(self, event: AgentEvent) -> None:
        if isinstance(event, Finished | Faulted) and event.task.hardware in self.pending:
            task = event.task
            self.pending -= Counter([task.hardware])
            if isinstance(event, Faulted):
                self._fail(task.hardware, event.reason)
            elif (row := event.rows[0])["status"] != "ok":
                self._fail(task.hardware, row["message"])
            elif task.case.device == "cpu":
                self.rows.append(row)
        elif isinstance(event, Lost | Unusable):
            for hardware in list(self.pending):
                self._fail(hardware, event.reason)

    def _fail(self, hardware: str, reason: str) -> None:
        del self.pending[hardware]
        self.faults.append(f"a trial on its {hardware} failed: {reason}")
        if hardware == self.ready.offers[0].hardware:
            self.problem = reason

    def report(self) -> dict[str, Any]:
        topology, software = self.ready.topology, self.ready.probes[DEFAULT_ARM]
        report = {
            "node": self.ready.node,
            "cpu": topology.model,
            "cores": len(topology.cores),
            "usable_cores": self.ready.offers[0].capacity,
            "sockets": len({core.socket for core in topology.cores}),
            "numa_nodes": len({core.numa_node for core in topology.cores}),
            "own_cache_bytes": topology.own_cache_bytes,
            "smt": topology.has_smt,
            "governor": topology.governor,
            "virtual": topology.is_virtual,
            "gpus": {offer.hardware: offer.capacity for offer in self.ready.offers[1:]},
            **{name: software[name] for name in _SOFTWARE},
            "noise": self._noise(),
        }
        faults = [*self.ready.faults, *self.faults]
        advice = dict.fromkeys([*faults, *self.ready.notes, *self._advice(report["noise"])])
        return report | {"started": True, "faults": faults, "advice": list(advice)}

    def _noise(self) -> dict[str, float] | None:
        if self.problem:
            return None
        medians = [row["median_s"] for row in self.rows]
        lower, middle, upper = statistics.quantiles(medians, n=4, method="inclusive")
        spreads = [(row["iqr_s"] or 0) / row["median_s"] for row in self.rows]
        timed = sum(sum(row["samples_s"]) * (row["calls_per_block"] or 1) for row in self.rows)
        return {
            "within_trials": statistics.median(spreads),
            "between_trials": (upper - lower) / middle,
            "stolen": sum(row.get("steal_s") or 0 for row in self.rows) / timed,
            "preempted": sum(row.get("preempted_s") or 0 for row in self.rows) / timed,
        }

    def _advice(self, noise: dict[str, float] | None) -> Iterator[str]:
        topology = self.ready.topology
        if topology.governor not in (None, "performance"):
            yield "clocks vary with load; as root, run `cpupower frequency-set -g performance`"
        if topology.has_smt:
            yield "other programs can use the SMT siblings that trials leave idle; keep them away"
        if topology.quota is not None and topology.quota <= len(topology.cores):
            yield "a CPU quota can throttle trials; prefer a cpuset"
        if noise is None:
            yield f"noise could not be measured: {self.problem}"
            return
        if noise["stolen"] > _QUIET_LOSS:
            yield "the hypervisor takes time from this guest; prefer a dedicated instance"
        if noise["preempted"] > _QUIET_LOSS:
            yield "other processes ran on the trials' cores; stop them, or pin them elsewhere"
        if max(noise["within_trials"], noise["between_trials"]) > _QUIET_SPREAD:
            yield "separate runs here cannot show a small change; compare builds as arms of one run"


def examine(cluster: Cluster, on_event: OnEvent) -> tuple[list[dict[str, Any]], SweepError | None]:
    """Returns a report on every node, and an error if the agent could start on none."""
    config = replace(make_agent_config(_SPEC, Path("doctor.yaml")), is_checkup=True)
    nodes: dict[str, Examination] = {}
    unstarted: dict[str, Lost | Unusable] = {}
    with open_pool(cluster, config, _SPEC.nodes, on_event) as pool:
        while True:  # `pool.start` would leave out the nodes that fail.
            for event in pool.events():
                if event.node in nodes:
                    nodes[event.node].take(event)
                elif isinstance(event, Ready):
                    nodes[event.node] = examination = Examination(event)
                    pool.assign(event.node, examination.tasks())
                elif isinstance(event, Lost | Unusable):
                    unstarted[event.node] = event
            if not (pool.starting or any(each.pending for each in nodes.values())):
                break
    if not (nodes or unstarted):
        raise UsageError("No node of the cluster declares a CPU, so no case can run.")
    _compare(list(nodes.values()))
    failed = [event for node, event in sorted(unstarted.items()) if node not in nodes]
    reports = [each.report() for each in nodes.values()] + list(map(_unstarted_report, failed))
    if nodes:
        return reports, None
    cannot_load = any(isinstance(e, Unusable) and SUSPENDED not in e.reason for e in failed)
    return reports, (UsageError if cannot_load else SweepError)("The agent started on no node.")


def _compare(nodes: list[Examination]) -> None:
    """Adds the faults that show only beside the other nodes."""
    hosts = KnownHosts()
    probes = [each.ready.probes[DEFAULT_ARM] for each in nodes]
    software = [f"Python {each['python_version']} and {Build.of(each)}" for each in probes]
    usual = statistics.mode(software) if nodes else ""
    for examination, its_own in zip(nodes, software, strict=True):
        if clash := hosts.add(examination.ready):
            examination.faults.append(clash)
        if its_own != usual:
            other = nodes[software.index(usual)].ready.node
            examination.faults.append(
                f"it has {its_own}, but {other} has {usual}; install the same everywhere"
            )


def _unstarted_report(event: Lost | Unusable) -> dict[str, Any]:
    faults = [f"its agent cannot start: {event.reason}"]
    unknown = dict.fromkeys([*_HARDWARE, "governor", "virtual", *_SOFTWARE, "noise"])
    known = {"gpus": {}, "started": False, "faults": faults, "advice": faults}
    return {"node": event.node, **unknown, **known}
