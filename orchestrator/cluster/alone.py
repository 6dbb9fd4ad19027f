"""This machine alone, with the agent in the driver's process."""

import contextlib
import socket
from collections.abc import Mapping

from orchestrator.cluster.base import Demand
from orchestrator.errors import UsageError
from orchestrator.node.agent import Agent
from orchestrator.node.messages import Allowance, Kit


class ThisMachine:
    description = "this machine alone, without Ray"

    def connected(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def nodes(self, labels: Mapping[str, str]) -> list[Allowance]:
        if labels:
            raise UsageError(
                "`nodes.labels` needs a Ray cluster. To run here: --set 'nodes.labels={}'"
            )
        return [Allowance(socket.gethostname())]

    def ask_for(self, demand: Demand, labels: Mapping[str, str]) -> None:
        """One machine cannot grow."""

    def start_agent(self, kit: Kit, allowance: Allowance) -> Agent:
        return Agent(kit, allowance)
