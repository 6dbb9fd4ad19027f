"""Runs a node's share of a sweep, in the driver's process or as a Ray actor."""

import queue
import resource
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator.model.build import builds_key
from orchestrator.model.task import Offer, Task
from orchestrator.node.checkouts import check_out_arms
from orchestrator.node.container import cpu_faults, identify_host, memory_notes
from orchestrator.node.holders import SUSPENDED, suspended_holder
from orchestrator.node.imported_code import ImportedCode
from orchestrator.node.leases import Closed, Lease
from orchestrator.node.locks import lease_folder
from orchestrator.node.messages import (
    AgentConfig,
    AgentEvent,
    Faulted,
    Finished,
    Lost,
    NodeLimits,
    Notice,
    Ready,
    Unusable,
)
from orchestrator.node.outbox import Outbox
from orchestrator.node.preparation import Preparation
from orchestrator.node.readiness import nameless_cards, probe, require_leased_card, usable_cards
from orchestrator.node.resources import Resources, Shrunk
from orchestrator.node.tasks import Crowded, TaskRunner
from orchestrator.node.template import SHORTAGES, CannotLoad, MachineFault
from orchestrator.node.template_chooser import TemplateChooser
from orchestrator.node.template_pool import RoundTemplates, TemplatePool
from orchestrator.node.topology import detect_topology
from orchestrator.node.workspace import Workspace
from sweeps.harness.protocol import Card, Message

_START_ATTEMPTS = 3
_RECOVER_S = 0.25  # The task comes straight back, and a shortage needs time to pass.
_CORES_FOR_EACH_ROUND_AHEAD = 8
_MOST_ROUNDS_AHEAD = 4


class Agent:
    """Takes tasks in by `assign`, and gives events out by `collect`. Neither waits for a trial."""

    def __init__(self, config: AgentConfig, limits: NodeLimits) -> None:
        self._config = config
        self._limits = limits
        self._node = limits.node
        self._events = Outbox(lambda device: self._queues[device].qsize())
        # A queue for each device, so that a task waiting for a GPU holds up no CPU task.
        self._queues: dict[str, queue.SimpleQueue[Task | None]] = {
            device: queue.SimpleQueue() for device in ["cpu", *config.accelerators]
        }
        self._cards: dict[tuple[str, str], list[Card]] = {}  # by device and hardware
        self._probes: list[Message] = []  # by arm
        self._build = ""
        _raise_descriptor_limit()
        self._resources = resources = Resources(
            detect_topology(), config, limits, lambda: self._templates.pids(), self._note
        )
        self._workspace = Workspace(config)
        self._preparation = Preparation(self._workspace, resources, self._note)
        self._templates: TemplatePool = TemplatePool(
            self._workspace, config.arms, resources.startup_cpus
        )
        self._code = ImportedCode(config, self._workspace)
        self._runner = TaskRunner(
            config, self._workspace, resources, self._code, self._preload_compiler
        )
        self._spawn(resources.memory.run)
        self._spawn(self._start)

    def assign(self, shard: Sequence[Task]) -> None:
        for task in shard:
            self._queues[task.case.device].put(task)
        self._events.note_new_tasks()

    def collect(self, shard: Sequence[Task] = ()) -> list[AgentEvent]:
        if shard:
            self.assign(shard)
        return self._events.take()

    def close(self) -> None:
        """Kills any trial under way, and leaves nothing behind."""
        self._resources.close()
        for tasks in self._queues.values():
            tasks.put(None)
        self._preparation.close()
        self._templates.close()
        self._workspace.remove()
        self._events.wake()

    def _spawn(self, work: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except Closed:
                pass
            except CannotLoad as fault:
                self._events.put(
                    Unusable(self._node, self._workspace.with_original_paths(str(fault)))
                )
            except (MachineFault, OSError) as fault:
                self._events.put(Lost(self._node, str(fault), blameless=True))
            except Exception:
                self._events.put(Lost(self._node, traceback.format_exc(), blameless=True))

        threading.Thread(target=guarded, daemon=True).start()

    def _start(self) -> None:
        config = self._config
        if config.prepare:
            self._preparation.run_once(config.prepare, config.prepare_scope)
        check_out_arms(self._workspace, config.arms, self._preparation.run, self._note)
        templates = self._take_templates(0)
        probes = {}
        for each in templates.by_arm():
            probes[each.arm.name] = probed = probe(each, self._workspace, self._limits)
            self._code.columns(each, probed.pop("imports"))
        self._templates.give_back(templates)
        self._probes = list(probes.values())
        self._build = builds_key(self._probes)
        self._templates.share_if_alike(templates.by_arm())
        costs = [template.start_s for template in templates.by_arm()]
        self._events.put(self._ready(probes, costs[0] if self._templates.is_shared else sum(costs)))
        for tasks in self._queues.values():
            self._spawn(self._dispatch, tasks)

    def _ready(self, probes: dict[str, Message], start_cost_s: float) -> Ready:
        topology, capacity = self._resources.topology, self._resources.capacity
        self._cards, notes = usable_cards(probes, self._config, self._limits, topology.model)
        notes += memory_notes()
        warnings = list(filter(None, [self._resources.warning]))
        offers = [Offer("cpu", topology.model, capacity, self._build)]
        for (device, hardware), cards in self._cards.items():
            at_once = capacity // (1 + cards[0].helper_cores)
            offers.append(Offer(device, hardware, min(len(cards), at_once or 1), self._build))
            if not at_once:
                warnings.append(
                    f"it has no second core for the threads that drive its {cards[0].name}, "
                    "which can inflate `wall_s`. Give it two cores for each card"
                )
        return Ready(
            self._node,
            offers,
            probes,
            topology.notes() + notes,
            topology,
            start_cost_s,
            self._code.take_news(),
            warnings,
            faults=[*warnings, *notes, *(self._lesser_faults() if self._config.is_checkup else ())],
            host=identify_host(),
        )

    def _lesser_faults(self) -> Iterator[str]:
        yield from cpu_faults(self._resources.topology, self._limits.cpus)
        yield from nameless_cards(self._cards.values())
        if holder := suspended_holder(Path(lease_folder())):
            yield f"trials can be {holder}"

    def _dispatch(self, tasks: "queue.SimpleQueue[Task | None]") -> None:
        prepared, chooser = 0, TemplateChooser(self._config.least_rounds)
        while task := tasks.get():
            # A profile takes templates that are running already, since it is no round.
            chosen = self._templates.last_used if task.is_profile else chooser.choose(task)
            templates = self._take_templates(chosen)
            arms = zip(self._probes, templates.by_arm(), strict=True)
            if builds_key(probed | template.software for probed, template in arms) != self._build:
                raise CannotLoad("its torch was replaced during the run")
            cards = self._cards.get((task.case.device, task.hardware), [])
            lease = self._resources.acquire(task.case, cards)
            self._spawn(self._run, task, templates, lease)
            if task.is_profile:
                continue
            last = chosen + min(self._rounds_ahead(), self._config.most_rounds - 1 - task.round)
            for round_ in range(max(prepared, chosen) + 1, last + 1):
                self._templates.prepare(round_)
            prepared = max(prepared, last)

    def _rounds_ahead(self) -> int:
        """Says how many rounds' templates to start early. More cores finish a round sooner."""
        cores = self._resources.capacity
        ahead = min(cores - 1, 1 + cores // _CORES_FOR_EACH_ROUND_AHEAD)
        # A round with one template for all arms keeps fewer cores busy while it starts.
        return min(ahead * (2 if self._templates.is_shared else 1), _MOST_ROUNDS_AHEAD)

    def _take_templates(self, round_: int, attempts: int = _START_ATTEMPTS) -> RoundTemplates:
        templates = self._templates.take(round_)
        try:
            templates.by_arm()
        except MachineFault as fault:
            self._templates.give_back(templates)
            if isinstance(fault, CannotLoad) or attempts == 1:
                raise
            return self._take_templates(round_, attempts - 1)
        return templates

    def _run(self, task: Task, templates: RoundTemplates, lease: Lease) -> None:
        event: AgentEvent | None = None
        try:
            running = [each for each in templates.by_arm() if each.arm.name not in task.ended_arms]
            rows, files = self._runner.run(task, running, lease)
            has_failed = any(row["status"] != "ok" for row in rows)
            self._resources.require_same_cpus(lease, has_failed=has_failed)
            require_leased_card(lease.gpu, rows)
            self._resources.learn(task.case, rows)
            event = Finished(self._node, task, rows, files, self._code.take_news())
        except CannotLoad as fault:
            event = Unusable(self._node, str(fault))
        except Shrunk:
            raise
        except Crowded:
            self._resources.give_whole_node(task.case)
            self.assign([task])
        except MachineFault as fault:
            log = self._workspace.with_original_paths(fault.log)
            event = Faulted(self._node, task, str(fault), log, blameless=fault.blameless)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in SHORTAGES:
                raise
            # The case may cause it every time, so its attempts are counted.
            event = Faulted(self._node, task, f"its agent raised {error!r}", traceback.format_exc())
        finally:
            self._templates.give_back(templates)
            self._resources.release(lease)
        if isinstance(event, Faulted) and event.blameless:
            time.sleep(_RECOVER_S)
        if event:
            self._events.put(event)

    def _preload_compiler(self) -> None:
        if not self._cards:  # Importing it may start CUDA, which a template must not.
            self._templates.preload_compiler()

    def _note(self, text: str) -> None:
        is_hopeless = self._config.is_checkup and SUSPENDED in text
        self._events.put((Unusable if is_hopeless else Notice)(self._node, text))


def _raise_descriptor_limit() -> None:
    """Allows more open files. Each busy core needs several, and macOS allows 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(8192, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
