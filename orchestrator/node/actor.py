"""The agent inside a Ray worker."""

import os
from pathlib import Path

from orchestrator.node.agent import Agent
from orchestrator.node.messages import AgentConfig, NodeLimits, PickledEvents, unpickle_shard


class AgentActor(Agent):
    def __init__(self, config: AgentConfig, limits: NodeLimits) -> None:
        # Ray puts our packages and its own vendored ones there, and no trial should see either.
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        added_by_ray = {"runtime_resources", "thirdparty_files"}
        kept = [entry for entry in entries if entry and added_by_ray.isdisjoint(Path(entry).parts)]
        os.environ["PYTHONPATH"] = os.pathsep.join(kept)
        os.environ.pop("OMP_NUM_THREADS", None)  # Ray's 1 would mislead `nproc` in `prepare`.
        super().__init__(config, limits)

    def assign_pickled(self, shard: bytes) -> None:
        self.assign(unpickle_shard(shard))

    def collect_pickled(self, shard: bytes) -> PickledEvents:
        return PickledEvents(self.collect(unpickle_shard(shard)))
