"""A node's templates: a new one for each arm and round.

Forks of one template share its memory layout, which alone can move a time by several percent.
Rounds are independent only if each has its own.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.node.messages import Arm
from orchestrator.node.template import MachineFault, Template
from orchestrator.node.workspace import Workspace
from sweeps.harness.protocol import Target

# Cases move through rounds at slightly different paces, so an earlier round may be needed again.
_IDLE_ROUNDS_KEPT = 2


@dataclass
class RoundTemplates:
    round: int
    preload: tuple[str, ...]
    by_arm: list[Template] = field(default_factory=list)
    users: int = 0

    def close(self) -> None:
        for template in self.by_arm:
            template.close()


class Templates:
    def __init__(self, workspace: Workspace, arms: Sequence[Arm]) -> None:
        self._workspace = workspace
        self._arms = arms
        self._preload = _own_modules(workspace.target)
        self._rounds: list[RoundTemplates] = []
        self._starting = threading.Lock()
        self._counting = threading.Lock()
        self._closing = threading.Event()

    def take(self, round_: int) -> RoundTemplates:
        """The round's templates, started if need be. They stay alive until `give_back`."""
        with self._starting:
            for templates in self._rounds:
                is_current = (templates.round, templates.preload) == (round_, self._preload)
                if is_current and all(template.is_alive() for template in templates.by_arm):
                    self._rounds.remove(templates)
                    break
            else:
                self._retire_idle()
                templates = self._start(round_)
            self._rounds.append(templates)
            with self._counting:
                templates.users += 1
            return templates

    def preload_compiler(self) -> None:
        self._preload = (*_own_modules(self._workspace.target), "sweeps.harness.compiler")

    def give_back(self, templates: RoundTemplates) -> None:
        with self._counting:
            templates.users -= 1

    def close(self) -> None:
        self._closing.set()
        with self._starting:
            while self._rounds:
                self._rounds.pop().close()

    def _start(self, round_: int) -> RoundTemplates:
        templates = RoundTemplates(round_, self._preload)
        try:
            for arm in self._arms:
                if self._closing.is_set():
                    raise MachineFault("the agent is closing")
                templates.by_arm.append(Template(self._workspace, arm, templates.preload))
                templates.by_arm[-1].wait_until_ready(self._closing)
        except BaseException:
            templates.close()
            raise
        return templates

    def _retire_idle(self) -> None:
        idle = [templates for templates in self._rounds if not templates.users]
        for templates in idle[:-_IDLE_ROUNDS_KEPT]:
            self._rounds.remove(templates)
            templates.close()


def _own_modules(target: Target) -> tuple[str, ...]:
    """The modules that a trial will need and that are known to be safe to import before a fork."""
    if target.lists_its_cases:
        return (f"sweeps.adapters.{target.kind}",)
    return (target.location,) if target.location.startswith("sweeps.benchmarks.") else ()
