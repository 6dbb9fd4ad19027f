"""The real scheduler, driven as `Loop` drives it, over agents and a clock that are simulated."""

import heapq
import itertools
import math
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.model.case import Case
from orchestrator.model.task import Offer, Task
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.scheduler import Scheduler
from orchestrator.run.silence import SILENT_AFTER_S

ROUNDS = 6
TURN_S = 0.05  # The coordinator hears of an event, and answers it, up to this much later.
LOOK_AROUND_S = 0.25
AGENT_START_S = 5
NOTICE_DEATH_S = 30
REPLACE_NODE_S = 60
TIMEOUT_S = 120
FAILING_SHARE = 0.02
DYING_SHARE = 0.02


class Workload(NamedTuple):
    name: str
    cases: int
    widths: tuple[int, ...]
    median_s: float
    sigma: float  # of the logarithm of a case's duration
    cores: int = 16


class Outcome(NamedTuple):
    trials: int
    work_bound_s: float  # the recorded trials' core-seconds, over all cores
    chain_bound_s: float  # a case's first round, and then its longest, since later ones may overlap
    unlucky_chain_s: float  # that, plus its wait for its first round and its time on dying nodes
    finished_s: float

    @property
    def ideal_s(self) -> float:
        return max(self.work_bound_s, self.chain_bound_s)

    @property
    def over_ideal(self) -> float:
        return self.finished_s / self.ideal_s

    @property
    def over_ideal_with_luck(self) -> float:
        return self.finished_s / max(self.work_bound_s, self.unlucky_chain_s)


@dataclass
class _Agent:
    name: str
    free: int
    queue: deque[Task] = field(default_factory=deque)
    is_alive: bool = True
    running: dict[Task, float] = field(default_factory=dict)  # since when


class Simulation:
    def __init__(self, workload: Workload, nodes: int, seed: int) -> None:
        self._chance = chance = random.Random(seed)
        self._offer = Offer("cpu", "simulated", workload.cores)
        self._nodes = nodes
        cases = [
            Case.of("simulated", f'{{"n":{n}}}', "cpu", chance.choice(workload.widths))
            for n in range(workload.cases)
        ]
        self._durations: dict[str, list[float]] = {}  # of each round that the case will have
        self._failing: set[str] = set()
        for case in cases:
            usual = workload.median_s * chance.lognormvariate(0, workload.sigma)
            rounds = ROUNDS
            if chance.random() < FAILING_SHARE:
                self._failing.add(case.case_id)
                rounds = chance.randint(1, ROUNDS)
            self._durations[case.case_id] = [
                min(usual * chance.lognormvariate(0, 0.1), TIMEOUT_S) for _ in range(rounds)
            ]
        work = sum(case.threads * sum(self._durations[case.case_id]) for case in cases)
        self._work_bound = work / (nodes * workload.cores)
        rule = RoundRule(ROUNDS, lambda _, rows: rows[0]["round"] + 1 < ROUNDS)
        self._scheduler = Scheduler(Backlog(cases, rule, seed))
        self._now = 0.0
        self._timeline: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = itertools.count()
        self._agents: dict[str, _Agent] = {}
        self._silent: set[str] = set()
        self._dealt: dict[str, int] = {}  # each case's threads, in the order of first rounds
        self._began: dict[str, float] = {}
        self._lost_s: Counter[tuple[str, int]] = Counter()  # run on dying nodes, by case and round
        self._released = 0
        self._trials = 0

    def run(self) -> Outcome:
        scheduler = self._scheduler
        for _ in range(self._nodes):
            self._join()
        for _ in range(round(DYING_SHARE * self._nodes)):
            self._after(self._chance.uniform(0, self._work_bound), self._kill)
        looked_at = recalled_by = 0.0
        while scheduler.backlog.unfinished:
            self._deal()
            if self._now - looked_at > LOOK_AROUND_S:
                looked_at = self._now
                if scheduler.set_silent(self._silent):
                    self._deal()
                if scheduler.stranded_needs() and self._released and self._now > recalled_by:
                    self._released -= 1
                    self._after(AGENT_START_S, self._join)
                    recalled_by = self._now + AGENT_START_S
                for name in scheduler.drained_nodes():
                    scheduler.remove_node(name)
                    self._released += self._agents.pop(name).is_alive
            turn_ends = (math.floor(self._timeline[0][0] / TURN_S) + 1) * TURN_S
            while self._timeline and self._timeline[0][0] <= turn_ends:
                self._now, _, happen, arguments = heapq.heappop(self._timeline)
                happen(*arguments)
            self._now = turn_ends
        assert self._trials == sum(map(len, self._durations.values())), "a trial is lost or doubled"
        chain_bound = max(each[0] + max(each[1:], default=0) for each in self._durations.values())
        return Outcome(
            self._trials, self._work_bound, chain_bound, self._unlucky_chain(), self._now
        )

    def _unlucky_chain(self) -> float:
        """A case waits as it would in one queue for all the cores, unless it began sooner."""
        free, now, bound = self._nodes * self._offer.capacity, 0.0, 0.0
        running: list[tuple[float, int]] = []
        for case_id, threads in self._dealt.items():
            while free < threads:
                now, freed = heapq.heappop(running)
                free += freed
            free -= threads
            durations = self._durations[case_id]
            heapq.heappush(running, (now + durations[0], threads))
            first, *later = (each + self._lost_s[case_id, n] for n, each in enumerate(durations))
            bound = max(bound, min(now, self._began[case_id]) + first + max(later, default=0))
        return bound

    def _deal(self) -> None:
        for name, shard in self._scheduler.shards():
            self._dealt.update((task.case.case_id, task.case.threads) for task in shard)
            self._agents[name].queue.extend(shard)
            self._dispatch(self._agents[name])

    def _after(self, delay: float, happen: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(self._timeline, (self._now + delay, next(self._order), happen, arguments))

    def _join(self) -> None:
        name = f"node{next(self._order)}"
        self._agents[name] = _Agent(name, self._offer.capacity)
        self._scheduler.add_node(name, [self._offer])

    def _dispatch(self, agent: _Agent) -> None:
        """The first in the queue waits for its cores, and holds up those behind it."""
        while agent.is_alive and agent.queue and agent.queue[0].case.threads <= agent.free:
            task = agent.queue.popleft()
            agent.free -= task.case.threads
            agent.running[task] = self._now
            self._began.setdefault(task.case.case_id, self._now)
            self._after(self._duration(task), self._finish, agent, task)

    def _duration(self, task: Task) -> float:
        """A round that overlaps a failure is wasted, and takes as long as the failure did."""
        durations = self._durations[task.case.case_id]
        return durations[min(task.round, len(durations) - 1)]

    def _finish(self, agent: _Agent, task: Task) -> None:
        if not agent.is_alive:
            return
        agent.free += task.case.threads
        del agent.running[task]
        self._dispatch(agent)
        durations = self._durations[task.case.case_id]
        fails = task.case.case_id in self._failing and task.round == len(durations) - 1
        row = {
            "status": "error" if fails else "ok",
            "round": task.round,
            "hardware": task.hardware,
            "duration_s": self._duration(task),
        }
        self._trials += len(self._scheduler.finish(agent.name, task, [row]))

    def _kill(self) -> None:
        agent = self._chance.choice([each for each in self._agents.values() if each.is_alive])
        agent.is_alive = False
        for task, since in agent.running.items():
            self._lost_s[task.case.case_id, task.round] += self._now - since
        self._after(SILENT_AFTER_S, self._silent.add, agent.name)
        self._after(NOTICE_DEATH_S, self._lose, agent)
        self._after(REPLACE_NODE_S, self._join)

    def _lose(self, agent: _Agent) -> None:
        self._scheduler.remove_node(agent.name)
        self._agents.pop(agent.name, None)
        for _ in range(self._released):  # As `AgentPool` does, in case they are needed again.
            self._after(AGENT_START_S, self._join)
        self._released = 0
