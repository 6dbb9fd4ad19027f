"""A private Ray whose agents are real actors that run no trial, and return canned rows instead."""

import collections
import contextlib
import gc
import itertools
import threading
import time
from dataclasses import replace

from orchestrator.cluster.alone import ThisMachine
from orchestrator.cluster.private_ray import PrivateRay
from orchestrator.model.build import Build
from orchestrator.node.messages import Finished, PickledEvents, Ready, pickle_shard, unpickle_shard
from orchestrator.node.outbox import Outbox
from orchestrator.run import silence
from tests.performance.stored_runs import agent_rows

ACTORS, CORES, TRIAL_S = 100, 16, 0.1
_STARTED_TOGETHER = 4


class CannedCluster(PrivateRay):
    def __init__(self):
        super().__init__()
        self._agents = {}
        # The actors share one core, so one may wait seconds for it. Its tasks must not run twice.
        silence.SILENT_AFTER_S = 30

    def _session(self, **options):
        return super()._session(num_cpus=ACTORS, **options)  # for each agent's reservation

    def nodes(self, labels):
        [real] = super().nodes(labels)
        self._real = real.node
        return [replace(real, node=f"node{number}", cpus=1) for number in range(ACTORS)]

    def start_agent(self, config, limits):
        """Starts them all at the first call, and waits, so that none joins the run late."""
        if not self._agents:
            import ray

            from orchestrator.cluster import ray_agent

            ready = _ready_of_this_machine(config)
            software = Build.of(ready.probes["default"])._asdict()
            rows = [row | software for row in itertools.islice(agent_rows(), 20)]
            ray_agent._Actor = ray.remote(_canned_agent(ready, rows))
            for each in self.nodes({}):
                self._node_ids[each.node] = self._node_ids[self._real]
                self._agents[each.node] = agent = super().start_agent(config, each)
                if len(self._agents) % _STARTED_TOGETHER == 0:
                    ray.get(agent._agent._actor.assign_pickled.remote(pickle_shard([])))
        return self._agents.pop(limits.node)


def _ready_of_this_machine(config):
    machine = ThisMachine()
    with contextlib.closing(machine.start_agent(config, machine.nodes({})[0])) as agent:
        events = itertools.chain.from_iterable(iter(agent.collect, None))
        ready = next(event for event in events if isinstance(event, Ready))
    return replace(ready, offers=[replace(ready.offers[0], capacity=CORES)])


def _canned_agent(ready, rows):
    class CannedAgent:  # A local class travels by value, so the workers need not import the tests.
        def __init__(self, _config, limits):
            gc.disable()  # On a core that a hundred share, a collection takes many seconds.
            self._node, self._tasks = limits.node, collections.deque()
            self._outbox = Outbox(lambda _: len(self._tasks))
            self._outbox.put(replace(ready, node=limits.node))
            threading.Thread(target=self._work, daemon=True).start()

        def assign_pickled(self, shard):
            if tasks := unpickle_shard(shard):
                self._tasks.extend(tasks)
                self._outbox.note_new_tasks()

        def collect_pickled(self, shard):
            self.assign_pickled(shard)
            return PickledEvents(self._outbox.take())

        def close(self):
            self._outbox.wake()

        def _work(self):
            canned = itertools.cycle(rows)
            while True:
                running = [self._tasks.popleft() for _ in range(min(CORES, len(self._tasks)))]
                time.sleep(TRIAL_S)
                for task in running:
                    # A copy, since pickle would send a list of samples only once in a message.
                    row = next(canned)
                    row = row | {"duration_s": TRIAL_S, "samples_s": row["samples_s"].copy()}
                    self._outbox.put(Finished(self._node, task, [row], {}))

    return CannedAgent
