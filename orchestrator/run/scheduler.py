"""Which task runs where. It does no I/O: events go in, and shards come out."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.case import Case
from orchestrator.formatting import plural
from orchestrator.node.messages import Offer, Row, Task

MOST_ATTEMPTS = 3
# A node holds this many times the work that it can run at once, so it never waits for the next.
_BACKLOG = 2


class RoundRule(NamedTuple):
    least: int
    # Given a case's id and the rows of its latest round, says whether it needs another.
    needs_another: Callable[[str, Sequence[Row]], bool]


class Need(NamedTuple):
    device: str
    threads: int
    hardware: str | None  # None until the case's first round settles it


@dataclass(slots=True)
class _Progress:
    case: Case
    round: int = 0
    hardware: str | None = None
    faults: int = 0

    @property
    def need(self) -> Need:
        return Need(self.case.device, self.case.threads, self.hardware)


@dataclass
class _Node:
    offers: list[Offer]
    tasks: dict[str, Task] = field(default_factory=dict)
    load: Counter[Offer] = field(default_factory=Counter)

    def offers_for(self, need: Need) -> list[Offer]:
        return [
            offer
            for offer in self.offers
            if offer.device == need.device
            and need.hardware in (None, offer.hardware)
            and need.threads <= offer.capacity
        ]

    def offer_of(self, task: Task) -> Offer:
        return self.offers_for(Need(task.case.device, task.case.threads, task.hardware))[0]


class Scheduler:
    """A case has one task out at a time, so a failure stops its later rounds before they start."""

    def __init__(
        self,
        cases: Iterable[Case],
        rule: RoundRule,
        seed: int,
        recorded: Iterable[Sequence[Row]] = (),
    ) -> None:
        self._rule = rule
        self._seed = seed
        self._nodes: dict[str, _Node] = {}
        self._unfinished = {case.case_id: _Progress(case) for case in cases}
        self._waiting: dict[Need, list[tuple[int, int, bytes, str]]] = {}
        self._needs: Counter[Need] = Counter()  # of the unfinished cases, waiting or not
        self.tasks_left = 0  # at the least
        for rows in recorded:
            if progress := self._unfinished.get(rows[0]["case_id"]):
                self._advance(progress, rows)
        for progress in self._unfinished.values():
            self._enqueue(progress)

    @property
    def unfinished(self) -> int:
        return len(self._unfinished)

    @property
    def is_busy(self) -> bool:
        return any(node.tasks for node in self._nodes.values())

    def add_node(self, name: str, offers: list[Offer]) -> None:
        self._nodes[name] = _Node(offers)

    def remove_node(self, name: str) -> list[Task]:
        """Moves its tasks elsewhere. Returns those that have now failed too often."""
        tasks = list(self._nodes[name].tasks.values()) if name in self._nodes else []
        given_up = [task for task in tasks if self.fault(name, task)]
        self._nodes.pop(name, None)
        return given_up

    def finish(self, name: str, task: Task, rows: Sequence[Row]) -> bool:
        """Returns False for a late result, whose task has been given to another node."""
        progress = self._take_back(name, task)
        if progress and self._advance(progress, rows):
            self._enqueue(progress)
        return progress is not None

    def fault(self, name: str, task: Task) -> bool:
        """Queues the task again. Returns True instead if it has failed too often."""
        progress = self._take_back(name, task)
        if progress is None:
            return False
        progress.faults += 1
        if progress.faults >= MOST_ATTEMPTS:
            del self._unfinished[task.case.case_id]
            return True
        self._enqueue(progress)
        return False

    def drop_misfits(self) -> list[tuple[Case, str]]:
        """Removes the unstarted cases that fit no node, and says why of each."""
        misfits = []
        for need in list(self._waiting):
            if need.hardware is None and not any(n.offers_for(need) for n in self._nodes.values()):
                reason = self._why_not(need)
                for *_, case_id in self._waiting.pop(need):
                    progress = self._unfinished.pop(case_id)
                    self._count(progress, -1)
                    misfits.append((progress.case, reason))
        return misfits

    def drained_nodes(self) -> list[str]:
        """The nodes that no unfinished case could use."""
        needs = +self._needs
        return [
            name
            for name, node in self._nodes.items()
            if not node.tasks and not any(node.offers_for(need) for need in needs)
        ]

    def shards(self) -> list[tuple[str, list[Task]]]:
        """Deals waiting tasks to the nodes with room, one at a time and the idlest first."""
        hungry = [
            (node.load[offer] / offer.capacity, name, index)
            for name, node in (self._nodes.items() if self._waiting else [])
            for index, offer in enumerate(node.offers)
            if node.load[offer] < _BACKLOG * offer.capacity
        ]
        heapq.heapify(hungry)
        shards: dict[tuple[str, int], list[Task]] = {}
        while hungry and self._waiting:
            _, name, index = heapq.heappop(hungry)
            node = self._nodes[name]
            offer = node.offers[index]
            if task := self._next_task(node, offer):
                node.tasks[task.case.case_id] = task
                node.load[offer] += task.case.threads
                shards.setdefault((name, task.round), []).append(task)
                if node.load[offer] < _BACKLOG * offer.capacity:
                    heapq.heappush(hungry, (node.load[offer] / offer.capacity, name, index))
        return [(name, tasks) for (name, _), tasks in shards.items()]

    def _next_task(self, node: _Node, offer: Offer) -> Task | None:
        fitting = [need for need in self._waiting if offer in node.offers_for(need)]
        if not fitting:
            return None
        need = min(fitting, key=lambda need: self._waiting[need][0])
        *_, case_id = heapq.heappop(self._waiting[need])
        if not self._waiting[need]:
            del self._waiting[need]
        progress = self._unfinished[case_id]
        return Task(progress.case, offer.hardware, progress.round)

    def _take_back(self, name: str, task: Task) -> _Progress | None:
        node = self._nodes.get(name)
        if node is None or node.tasks.get(task.case.case_id) != task:
            return None
        del node.tasks[task.case.case_id]
        node.load[node.offer_of(task)] -= task.case.threads
        progress = self._unfinished[task.case.case_id]
        self._count(progress, -1)
        return progress

    def _advance(self, progress: _Progress, rows: Sequence[Row]) -> bool:
        """Returns whether the case goes on."""
        case_id = progress.case.case_id
        if all(row["status"] == "ok" for row in rows) and self._rule.needs_another(case_id, rows):
            progress.round += 1
            progress.hardware = rows[0]["hardware"]
            progress.faults = 0
            return True
        del self._unfinished[case_id]
        return False

    def _enqueue(self, progress: _Progress) -> None:
        case = progress.case
        # Each round has its own shuffle. Wide cases go first, since mixed widths leave cores idle.
        shuffle = hashlib.sha256(f"{self._seed} {progress.round} {case.case_id}".encode()).digest()
        entry = (progress.round, -case.threads, shuffle[:8], case.case_id)
        heapq.heappush(self._waiting.setdefault(progress.need, []), entry)
        self._count(progress, +1)

    def _count(self, progress: _Progress, sign: int) -> None:
        self._needs[progress.need] += sign
        self.tasks_left += sign * max(1, self._rule.least - progress.round)

    def _why_not(self, need: Need) -> str:
        if need.device != "cpu":
            return "needs a GPU, and no node has one that torch can use"
        anywhere = Need("cpu", 1, None)
        capacities = (
            o.capacity for node in self._nodes.values() for o in node.offers_for(anywhere)
        )
        most = max(capacities, default=0)
        return f"needs {plural(need.threads, 'physical core')}, and no node offers more than {most}"
