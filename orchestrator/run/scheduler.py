"""Which task runs where. It does no I/O: events go in, and shards come out."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from orchestrator.model.row import Row
from orchestrator.model.task import Offer, Task
from orchestrator.run.backlog import LONG_TASK_S, Backlog, CaseProgress, Need
from orchestrator.run.widths import Widths

# After one fault a task runs with a node to itself, so the rest of these cannot be another's doing.
MOST_ATTEMPTS = 4
# On a large cluster a task may meet two dying nodes. Beyond that, it may be what silences them.
_MOST_MOVES = 2
# A node holds this many times the work that it can run at once, so it never waits for the next.
_STOCK = 2
# Of very short tasks it holds this much work, so that one exchange with the driver serves many.
# Towards the end it holds less, so that the nodes finish together.
_LEAST_STOCK_S, _MOST_STOCK_S = 2.0, 6.0
_MOST_STOCK_AT_FIRST = 64  # The first few tasks may be shorter than the rest.
# A node that is already getting short tasks counts as idler, so that fewer nodes get a message.
_DISCOUNT = 0.75
# A wide task waits on a node only for tasks of up to this many times the usual length.
_SOON = 2
# A node takes long to start, so the autoscaler is asked for one core for this much short work.
_WORTH_A_CORE_S = 10


@dataclass(slots=True, eq=False)
class _Queue:
    """The load on one of a node's offers."""

    node: str
    offer: Offer
    with_room: "dict[str, _Queue]"  # those with an equal offer that have room, by node
    load: int = 0  # cores, or GPUs


@dataclass
class _Node:
    offers: list[Offer]
    queues: list[_Queue]
    tasks: dict[Task, tuple[CaseProgress, _Queue]] = field(default_factory=dict)
    moved_here: int = 0  # of its tasks

    def is_loaded_beyond(self, times_capacity: int) -> bool:
        return any(each.load > times_capacity * each.offer.capacity for each in self.queues)


class Scheduler:
    """A case's rounds are recorded in order, and none of an arm after its failure."""

    def __init__(self, backlog: Backlog) -> None:
        self.backlog = backlog
        self._nodes: dict[str, _Node] = {}
        self._suspects: list[CaseProgress] = []  # Their last attempt ended in a fault.
        self._isolating: set[str] = set()  # nodes that are running a suspect
        self._silent: set[str] = set()
        self._passed_over: set[str] = set()  # They were silent when tasks were last dealt.
        # Kept up as loads change, so that an event costs the same on a thousand nodes as on one:
        self._idle: set[str] = set()
        self._with_room: defaultdict[Offer, dict[str, _Queue]] = defaultdict(dict)
        self._widths = Widths()
        self._first_tasks = 0  # how many were dealt before any had ended
        self._kinds_timed: set[tuple[str, int]] = set()  # by device and cores
        self._stock = _STOCK  # as of the latest `shards`

    @property
    def is_busy(self) -> bool:
        return len(self._idle) < len(self._nodes) or bool(self._silent)

    @property
    def offers(self) -> dict[str, list[Offer]]:
        return {name: node.offers for name, node in self._nodes.items()}

    def add_node(self, name: str, offers: list[Offer]) -> None:
        queues = [_Queue(name, offer, self._with_room[offer]) for offer in offers]
        self._nodes[name] = _Node(offers, queues)
        self.backlog.meet(offers)
        self._widths.add_node(offers)
        self.backlog.cores += _cores(offers)
        for queue in queues:
            self._add_load(queue, 0)

    def remove_node(self, name: str, *, blameless: bool = False) -> list[Task]:
        """Moves its tasks elsewhere. Returns those that have now failed too often."""
        if name not in self._nodes:
            return []
        node = self._nodes[name]
        if not blameless and node.is_loaded_beyond(_STOCK):
            # These are too many to run one at a time. The next loss will have fewer suspects.
            self._move(name, most_moves=1, has_a_place=lambda _: True)
        tasks = list(node.tasks)
        given_up = [task for task in tasks if self.fault(name, task, blameless=blameless)]
        self._idle.discard(name)
        self._silent.discard(name)
        del self._nodes[name]
        self._widths.remove_node(name, node.offers)
        self.backlog.cores -= _cores(node.offers)
        for queue in node.queues:
            queue.with_room.pop(name, None)
        return given_up

    def set_silent(self, names: Iterable[str]) -> list[str]:
        """Gives these nodes nothing new, and moves their tasks. Returns those that had any."""
        self._silent = silent = self._nodes.keys() & names
        if silent <= self._idle:
            return []
        others = {offer for n in self._nodes.keys() - silent for offer in self._nodes[n].offers}
        return [
            name
            for name in sorted(silent)
            if self._move(name, _MOST_MOVES, lambda need: any(map(need.fits, others)))
        ]

    def stranded_needs(self) -> set[Need]:
        """What the tasks need that `set_silent` would move, if another node fitted them."""
        tasks = (each for name in self._silent for each in self._nodes[name].tasks.values())
        return {progress.need for progress, _ in tasks if _may_move(progress, _MOST_MOVES)}

    def finish(self, name: str, task: Task, rows: Sequence[Row]) -> list[Sequence[Row]]:
        """Returns the case's rounds to record. A late result, whose task has moved, gives none."""
        if (progress := self._take_back(name, task)) is None:
            return []
        self._kinds_timed.add((progress.need.device, progress.need.cores))
        return self.backlog.advance(progress, rows)

    def fault(self, name: str, task: Task, *, blameless: bool = False) -> bool:
        """Queues the task again. Returns True instead if it has failed too often."""
        progress = self._take_back(name, task)
        if progress is None:
            return False
        if progress.is_early and (progress.is_withdrawn or not blameless):
            self.backlog.forget(progress)
            return False
        progress.faults += not blameless
        if progress.faults >= MOST_ATTEMPTS:
            self.backlog.fail(progress)
            return True
        if progress.faults:
            self._suspects.append(progress)
        else:
            self.backlog.put_back(progress)
        return False

    def drained_nodes(self) -> list[str]:
        """The idle nodes that the run can do without. Call it after `shards`."""
        idle = self._idle - self._silent - self._passed_over
        crowded = (node.is_loaded_beyond(1) for node in self._nodes.values())
        if not idle or not (self._suspects or any(crowded)):
            return sorted(idle)  # Each running case can have its next round where it is.
        needs = +self.backlog.needs
        useful = {offer for offer in self._with_room if any(need.fits(offer) for need in needs)}
        return sorted(name for name in idle if useful.isdisjoint(self._nodes[name].offers))

    def demand(self) -> Counter[tuple[str, int]]:
        """How many tasks wait for a node and are worth starting one, by device and cores."""
        demand = Counter((each.need.device, each.need.cores) for each in self._suspects)
        for need, queue in self.backlog.waiting.items():
            demand[need.device, need.cores] += len(queue)
        if self._has_short_tasks():
            worth = self.backlog.forecast.work_left_s / _WORTH_A_CORE_S
            # The forecast takes any other kind of task for short too, but it may be very long.
            for device, cores in self._kinds_timed & demand.keys():
                most = max(1, math.ceil(worth / cores))
                demand[device, cores] = min(demand[device, cores], most)
        return demand

    def shards(self) -> list[tuple[str, list[Task]]]:
        """Deals waiting tasks to the nodes with room, one at a time and the idlest first."""
        shards: dict[str, list[Task]] = {}
        self._stock = self._wanted_stock()
        self._passed_over = self._silent.copy()
        withheld = self._place_suspects(shards) | self._isolating | self._silent
        hungry = [
            (queue.load / offer.capacity, name, index, queue)
            for index, (offer, queues) in enumerate(self._with_room.items())
            if any(need.fits(offer) for need in self.backlog.waiting)
            for name, queue in queues.items()
            if name not in withheld
        ]
        heapq.heapify(hungry)
        discount = _DISCOUNT if self._stock > _STOCK else 1
        while hungry and self.backlog.waiting:
            _, name, index, queue = heapq.heappop(hungry)
            if progress := self._take_for(queue):
                self._assign(queue, progress, shards)
                if name in queue.with_room:
                    share = queue.load / queue.offer.capacity
                    if share > 1:  # Free cores elsewhere still come first.
                        share = max(discount * share, 1)
                    heapq.heappush(hungry, (share, name, index, queue))
        return list(shards.items())

    def _has_short_tasks(self) -> bool:
        backlog = self.backlog
        # The first tasks to end are the shortest, and say little about those still running.
        return 0 < backlog.usual_s < LONG_TASK_S and backlog.timed_tasks >= self._first_tasks

    def _wanted_stock(self) -> int:
        backlog = self.backlog
        if not self._has_short_tasks():
            return _STOCK
        left_s = backlog.forecast.work_left_s / max(backlog.cores, 1)
        stock_s = min(max(left_s / 2, _LEAST_STOCK_S), _MOST_STOCK_S)
        return min(int(stock_s / backlog.usual_s), max(_MOST_STOCK_AT_FIRST, backlog.timed_tasks))

    def _move(self, name: str, most_moves: int, has_a_place: Callable[[Need], bool]) -> bool:
        """Queues tasks again without counting a fault. Says if any moved."""
        tasks = self._nodes[name].tasks
        count = len(tasks)
        for task, (progress, _) in list(tasks.items()):
            if _may_move(progress, most_moves) and has_a_place(progress.need):
                self.fault(name, task, blameless=True)
                progress.moves += 1
        return len(tasks) < count

    def _take_for(self, queue: _Queue) -> CaseProgress | None:
        """An agent runs its tasks in order, so one that waits for cores leaves the free ones idle.

        That is a fair price for keeping it stocked with short tasks. A long one is sent only if it
        can start, or if the node must be emptied for it.
        """
        backlog, name, offer = self.backlog, queue.node, queue.offer
        if self._has_short_tasks():
            return backlog.take(backlog.next_need(offer))
        first = backlog.next_need(offer, favoured=self._widths.favoured(name, offer, backlog.needs))
        if not backlog.usual_s:
            return backlog.take(first)
        if (free := offer.capacity - queue.load) > 0:
            if first is None or first.cores <= free:
                return backlog.take(first)
            tasks = self._nodes[name].tasks
            widths = [task.cores for task, (_, place) in tasks.items() if place is queue]
            narrower = sum(width for width in widths if width < first.cores)
            # Narrower tasks may have the cores that tasks as wide as the first would leave over.
            spare = min(free, offer.capacity % first.cores - narrower)
            if filler := backlog.take(backlog.next_need(offer, spare)):
                return filler
            if max(widths) < first.cores:
                # Emptying a node idles it for as long as its longest task, so that is put off.
                if beside := backlog.take_beside(first, offer, free):
                    return beside
                longest_s = max(progress.took_s or math.inf for progress, _ in tasks.values())
                if longest_s < _SOON * backlog.usual_s:
                    return backlog.take(first)
        del queue.with_room[name]  # until one of its tasks ends
        return None

    def _place_suspects(self, shards: dict[str, list[Task]]) -> set[str]:
        """Returns the nodes that get nothing new, so that they come free for a suspect."""
        emptying: set[str] = set()
        for progress in self._suspects.copy():
            places = [
                (len(self._nodes[name].tasks), name, queue)
                for name in self._nodes.keys() - emptying - self._isolating - self._silent
                for queue in self._nodes[name].queues
                if progress.need.fits(queue.offer)
            ]
            if not places:
                continue
            tasks, name, queue = min(places, key=lambda place: place[:2])
            if tasks:
                emptying.add(name)
            else:
                self._suspects.remove(progress)
                self._isolating.add(name)
                self._assign(queue, progress, shards)
        return emptying

    def _assign(self, queue: _Queue, progress: CaseProgress, shards: dict[str, list[Task]]) -> None:
        task, node = progress.task(queue.offer.hardware), self._nodes[queue.node]
        self._first_tasks += not self.backlog.timed_tasks
        node.tasks[task] = progress, queue
        node.moved_here += progress.moves > 0
        self._add_load(queue, progress.need.cores)
        shards.setdefault(queue.node, []).append(task)

    def _take_back(self, name: str, task: Task) -> CaseProgress | None:
        node = self._nodes.get(name)
        if node is None or (assignment := node.tasks.pop(task, None)) is None:
            return None
        progress, queue = assignment
        node.moved_here -= progress.moves > 0
        self._isolating.discard(name)
        self._add_load(queue, -progress.need.cores)
        return progress

    def _add_load(self, queue: _Queue, cores: int) -> None:
        name, capacity = queue.node, queue.offer.capacity
        node = self._nodes[name]
        queue.load += cores
        if node.tasks:
            self._idle.discard(name)
        else:
            self._idle.add(name)
        # A node takes few tasks that have already moved, since each runs alone if the node is lost.
        stock = self._stock if node.moved_here < _STOCK * capacity else _STOCK
        if queue.load < stock * capacity:
            queue.with_room[name] = queue
        else:
            queue.with_room.pop(name, None)


def _may_move(progress: CaseProgress, most_moves: int) -> bool:
    return progress.moves < most_moves and not progress.faults


def _cores(offers: Sequence[Offer]) -> int:
    return sum(offer.capacity for offer in offers if offer.device == "cpu")
