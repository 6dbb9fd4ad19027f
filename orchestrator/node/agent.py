"""The agent: it runs a node's share of a sweep, in the driver's process or as a Ray actor."""

import contextlib
import queue
import resource
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from orchestrator.node.leases import Closed, Gpu, Lease, LeasePool
from orchestrator.node.messages import (
    Allowance,
    Event,
    Faulted,
    Finished,
    Job,
    Lost,
    Notice,
    Offer,
    Ready,
    Task,
    Unusable,
)
from orchestrator.node.tasks import TaskRunner
from orchestrator.node.template import MachineFault, Template
from orchestrator.node.templates import RoundTemplates, Templates
from orchestrator.node.topology import detect_topology
from orchestrator.node.trial import Trial
from orchestrator.node.workspace import Workspace
from sweeps.harness.protocol import Message

HEARTBEAT_S = 2
_LEAST_PROBE_TIMEOUT_S = 120


class Agent:
    """No method waits for a trial: tasks go in by `assign`, and events come out of `collect`."""

    def __init__(self, job: Job, allowance: Allowance) -> None:
        self._job = job
        self._allowance = allowance
        self._node = allowance.node
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        # A queue for each device, so that a task waiting for a GPU holds up no CPU task.
        self._queues: dict[str, queue.SimpleQueue[Task | None]] = {
            device: queue.SimpleQueue() for device in ("cpu", "cuda")
        }
        _raise_descriptor_limit()
        self._topology = detect_topology()
        self._capacity = self._topology.capacity(allowance.cpus)
        self._leases = LeasePool(self._topology.cores, self._capacity, self._report_wait)
        self._gpus: dict[str, list[Gpu]] = {}
        self._workspace = Workspace(job)
        self._templates = Templates(self._workspace, job.arms)
        self._runner = TaskRunner(job, self._workspace, can_pin=self._topology.can_pin)
        self._spawn(self._start)

    def assign(self, shard: list[Task]) -> None:
        for task in shard:
            self._queues[task.case.device].put(task)

    def collect(self) -> list[Event]:
        """What has happened. An empty answer after a heartbeat shows that the agent is alive."""
        events = []
        with contextlib.suppress(queue.Empty):
            events.append(self._events.get(timeout=HEARTBEAT_S))
            while True:
                events.append(self._events.get_nowait())
        return [event for event in events if event]

    def close(self) -> None:
        """Kills any trial under way, and leaves nothing behind."""
        self._leases.close()
        for tasks in self._queues.values():
            tasks.put(None)
        self._templates.close()
        self._workspace.remove()
        self._events.put(None)

    def _spawn(self, work: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except Closed:
                pass
            except Exception:
                self._events.put(Lost(self._node, f"its agent failed:\n{traceback.format_exc()}"))

        threading.Thread(target=guarded, daemon=True).start()

    def _start(self) -> None:
        lease = self._leases.acquire(1)  # Importing torch would disturb another run's trials.
        try:
            templates = self._templates.take(0)
            probes = {each.arm.name: self._probe(each) for each in templates.by_arm}
            self._templates.give_back(templates)
        except MachineFault as fault:
            self._events.put(Unusable(self._node, self._workspace.with_original_paths(str(fault))))
            return
        finally:
            self._leases.release(lease)
        self._events.put(self._ready(probes))
        for tasks in self._queues.values():
            self._spawn(self._dispatch, tasks)

    def _probe(self, template: Template) -> Message:
        gpus = self._job.wants_gpus and self._allowance.gpus != 0
        timeout = max(self._job.timeout, _LEAST_PROBE_TIMEOUT_S)
        with contextlib.closing(Trial(template, [], timeout)) as trial:
            trial.step("probe", target=asdict(self._workspace.target), gpus=gpus)
        if trial.failed:
            message, log = trial.row["message"], trial.log.text().strip()
            raise MachineFault(log if log.endswith(message) else f"{message}\n{log}".strip())
        return trial.row | template.software

    def _ready(self, probes: dict[str, Message]) -> Ready:
        model, notes = self._topology.model, self._topology.notes()
        # A GPU is of use only if every arm sees it.
        seen = min((probe["gpus"] for probe in probes.values()), key=len)
        for gpu in (Gpu(**fields) for fields in seen[: self._allowance.gpus]):
            hardware = f"{gpu.name} {gpu.memory_bytes / 2**30:.0f} GiB on {model}"
            self._gpus.setdefault(hardware, []).append(gpu)
        if self._job.wants_gpus and len(seen) < (self._allowance.gpus or 0):
            notes.append(f"it declares {self._allowance.gpus} GPU(s), but torch sees {len(seen)}")
        offers = [Offer("cpu", model, self._capacity)] + [
            Offer("cuda", hardware, min(len(gpus), self._capacity))
            for hardware, gpus in self._gpus.items()
        ]
        return Ready(self._node, offers, probes, notes)

    def _dispatch(self, tasks: "queue.SimpleQueue[Task | None]") -> None:
        while task := tasks.get():
            # The lease comes first, so that a new template has an idle core to start on.
            lease = self._leases.acquire(task.case.threads, self._gpus.get(task.hardware, []))
            try:
                templates = self._templates.take(task.round)
            except (MachineFault, OSError) as fault:
                self._leases.release(lease)
                self._events.put(Faulted(self._node, task, str(fault)))
            else:
                self._spawn(self._run, task, templates, lease)

    def _run(self, task: Task, templates: RoundTemplates, lease: Lease) -> None:
        event: Event
        try:
            rows = self._runner.run(task, templates.by_arm, lease)
            event = Finished(self._node, task, rows)
            # Importing the compiler may start CUDA, which a template must not.
            if [row for row in rows if row.pop("used_compiler", False)] and not self._gpus:
                self._templates.preload_compiler()
        except (MachineFault, OSError) as fault:
            event = Faulted(self._node, task, str(fault))
        finally:
            self._templates.give_back(templates)
            self._leases.release(lease)
        self._events.put(event)

    def _report_wait(self) -> None:
        self._events.put(Notice(self._node, "waiting for cores that other trials hold"))


def _raise_descriptor_limit() -> None:
    """Each busy core holds several descriptors, and the usual limit is 1,024 (macOS: 256)."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(8192, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
