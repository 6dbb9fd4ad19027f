"""A run's agents, one a node, with their events gathered into one queue."""

import contextlib
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from orchestrator.cluster.base import AgentHandle, Cluster, NodeLost
from orchestrator.errors import SweepError, UsageError
from orchestrator.node.messages import Event, Job, Lost, Notice, Ready, Task, Unusable
from orchestrator.run.observer import Observer

_LOOK_FOR_NODES_EVERY_S = 5


class Fleet:
    def __init__(self, cluster: Cluster, job: Job, observer: Observer) -> None:
        self._cluster = cluster
        self._job = job
        self._observer = observer
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._agents: dict[str, AgentHandle] = {}
        self._seen: set[str] = set()
        self._looked_at = 0.0
        self._closing = ThreadPoolExecutor(max_workers=32)
        self.starting: set[str] = set()

    def start(self) -> list[Ready]:
        """Starts an agent on each node, and waits until each has loaded the benchmark or failed."""
        self._look_for_nodes()
        if not self._agents:
            raise UsageError("No node of the cluster declares a CPU, so no case can run.")
        ready: dict[str, Ready] = {}
        problems: list[Unusable | Lost] = []
        while self.starting:
            for event in self.events():
                if isinstance(event, Ready):
                    ready[event.node] = event
                elif isinstance(event, Unusable | Lost):
                    ready.pop(event.node, None)
                    problems.append(event)
        if ready:
            for problem in problems:
                self._observer.note(f"Leaving out {problem.node}: {problem.reason}")
            return list(ready.values())
        for problem in problems:
            if isinstance(problem, Unusable):
                raise UsageError(f"Cannot load the benchmark on {problem.node}:\n{problem.reason}")
        raise SweepError(f"Could not start on {problems[0].node}: {problems[0].reason}")

    def events(self) -> list[Event]:
        """Waits up to half a second for the first."""
        if time.monotonic() - self._looked_at > _LOOK_FOR_NODES_EVERY_S:
            self._look_for_nodes()
        events = []
        with contextlib.suppress(queue.Empty):
            events.append(self._events.get(timeout=0.5))
            while True:
                events.append(self._events.get_nowait())
        return [event for event in events if self._accept(event)]

    def assign(self, node: str, shard: list[Task]) -> None:
        self._agents[node].assign(shard)

    def release(self, node: str) -> None:
        if agent := self._agents.pop(node, None):
            self._closing.submit(agent.close)

    def close(self) -> None:
        for node in list(self._agents):
            self.release(node)
        self._closing.shutdown()

    def _accept(self, event: Event) -> bool:
        if event.node not in self._agents:
            return False
        if isinstance(event, Notice):
            self._observer.note(f"{event.node}: {event.text}")
            return False
        if isinstance(event, Ready | Unusable | Lost):
            self.starting.discard(event.node)
        if isinstance(event, Unusable | Lost):
            self.release(event.node)
        return True

    def _look_for_nodes(self) -> None:
        self._looked_at = time.monotonic()
        for allowance in self._cluster.nodes():
            if (node := allowance.node) not in self._seen:
                self._seen.add(node)
                self.starting.add(node)
                self._agents[node] = agent = self._cluster.start_agent(self._job, allowance)
                threading.Thread(target=self._listen, args=(node, agent), daemon=True).start()

    def _listen(self, node: str, agent: AgentHandle) -> None:
        try:
            while node in self._agents:
                for event in agent.collect():
                    self._events.put(event)
        except NodeLost as loss:
            self._events.put(Lost(node, str(loss)))
