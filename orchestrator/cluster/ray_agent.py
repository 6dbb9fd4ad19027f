"""The driver's handle on an agent that runs as a Ray actor."""

import contextlib
from collections.abc import Sequence
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from orchestrator.cluster.base import NeverAnswered, NodeLost
from orchestrator.model.task import Task
from orchestrator.node.actor import AgentActor
from orchestrator.node.messages import AgentConfig, Batch, NodeLimits, pickle_shard
from sweeps.devices import DEVICES

_FIRST_ANSWER_S = 300  # The node may have to fetch our code and start a worker.
_SILENCE_S = 30  # Ray never notices an actor that hangs.
_CLOSE_S = 15
_ENVIRONMENT = {
    "RAY_worker_niceness": "0",  # Trials would inherit Ray's nice of 15.
    # A batch of rows then comes in the reply, and not through two nodes' object stores.
    "RAY_max_direct_call_object_size": str(8 * 2**20),
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
    "RAY_EXPERIMENTAL_NOSET_HIP_VISIBLE_DEVICES": "1",
}
# `log_to_driver=False` still lets a dead raylet's log through, on stdout. Ray's debugger uses this.
ray._private.worker._worker_logs_enabled = False
_Actor: Any = ray.remote(AgentActor)


class RayAgent:
    def __init__(
        self, config: AgentConfig, limits: NodeLimits, node_id: str, environment: dict[str, str]
    ) -> None:
        here = {"ray.io/node-id": node_id}
        # The actor itself takes no CPU, so that runs share a node trial by trial through leases.
        self._actor = _Actor.options(
            num_cpus=0,
            label_selector=here,
            max_concurrency=3,
            max_restarts=0,
            enable_task_events=False,  # Reporting each call to the head costs the driver CPU.
            runtime_env={"env_vars": _ENVIRONMENT | environment},
        ).remote(config, limits)
        # Nothing waits for this. Once granted, it keeps other Ray work off the node's cores.
        resources = {"CPU": limits.cpus}
        for device in limits.cards.keys() & config.accelerators:
            resources[str(DEVICES[device].ray_resource)] = limits.cards[device]
        self._reservation = placement_group(
            [{name: count for name, count in resources.items() if count}],
            bundle_label_selector=[here],
        )
        self._patience = _FIRST_ANSWER_S
        self._is_lost = False

    def assign(self, shard: list[Task]) -> None:
        self._actor.assign_pickled.remote(pickle_shard(shard))

    def collect(self, shard: Sequence[Task] = ()) -> Batch:
        try:
            call = self._actor.collect_pickled.remote(pickle_shard(shard))
            events: Batch = ray.get(call, timeout=self._patience)
        except ray.exceptions.GetTimeoutError:
            self._is_lost = True
            loss = NeverAnswered if self._patience == _FIRST_ANSWER_S else NodeLost
            raise loss(f"its agent has not answered for {self._patience} s") from None
        except ray.exceptions.RayError as error:
            self._is_lost = True
            raise NodeLost(f"its agent died: {str(error).strip().splitlines()[-1][:300]}") from None
        self._patience = _SILENCE_S
        return events

    def close(self) -> None:
        if not self._is_lost:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(self._actor.close.remote(), timeout=_CLOSE_S)
        ray.kill(self._actor)
        remove_placement_group(self._reservation)
