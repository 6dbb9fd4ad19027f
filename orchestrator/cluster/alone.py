"""This machine alone, with the agent in the driver's process."""

import contextlib
import socket
from collections.abc import Mapping

from orchestrator.cluster.base import Demand
from orchestrator.model.errors import UsageError
from orchestrator.node.agent import Agent
from orchestrator.node.messages import AgentConfig, NodeLimits


class ThisMachine:
    description = "this machine alone, without Ray"

    def connected(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def nodes(self, labels: Mapping[str, str]) -> list[NodeLimits]:
        if labels:
            raise UsageError(
                "`nodes.labels` needs a Ray cluster. To run here: --set 'nodes.labels={}'"
            )
        return [NodeLimits(socket.gethostname())]

    def ask_for(self, demand: Demand, labels: Mapping[str, str]) -> None:
        """One machine cannot grow."""

    def start_agent(self, config: AgentConfig, limits: NodeLimits) -> Agent:
        return Agent(config, limits)
