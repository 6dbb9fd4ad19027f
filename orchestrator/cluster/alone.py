"""This machine alone, with the agent in the driver's process."""

import contextlib
import socket

from orchestrator.node.agent import Agent
from orchestrator.node.messages import Allowance, Job


class ThisMachine:
    description = "this machine alone, without Ray"

    def connected(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def nodes(self) -> list[Allowance]:
        return [Allowance(socket.gethostname())]

    def start_agent(self, job: Job, allowance: Allowance) -> Agent:
        return Agent(job, allowance)
