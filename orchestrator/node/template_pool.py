"""A node's templates: new ones for each round.

Forks of one template share its memory layout, which alone can move a time by several percent.
A case's rounds are independent only if each has its own. The arms of a round share theirs.
"""

import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from orchestrator.model.arm import Arm
from orchestrator.node.template import MachineFault, Template
from orchestrator.node.workspace import Workspace
from sweeps.adapters import get_adapter
from sweeps.harness.protocol import Target

# Cases move through rounds at slightly different paces, so an earlier round may be needed again.
_IDLE_ROUNDS_KEPT = 2

# Holds a core while a template starts, and gives the CPUs that it may start on.
StartupCpus = Callable[[], contextlib.AbstractContextManager[set[int] | None]]


@dataclass(eq=False)
class RoundTemplates:
    round: int
    has_compiler: bool
    starting: list[Future[Template]]  # one for each arm, or one that they share
    arms: Sequence[Arm]
    users: int = 0
    was_used: bool = False
    _shared: list[Template] | None = None

    def by_arm(self) -> list[Template]:
        """Waits until they have started. Raises what kept one from it."""
        started = [future.result() for future in self.starting]
        if len(started) == len(self.arms):
            return started
        self._shared = self._shared or [started[0].shared_with(arm) for arm in self.arms]
        return self._shared

    def is_broken(self) -> bool:
        return any(f.done() and (f.exception() or not f.result().is_alive()) for f in self.starting)


class TemplatePool:
    def __init__(
        self, workspace: Workspace, arms: Sequence[Arm], startup_cpus: StartupCpus
    ) -> None:
        self._workspace = workspace
        self._arms = arms
        self._startup_cpus = startup_cpus
        self._has_compiler = False
        self._are_alike = False
        self.last_used = 0  # round
        self._rounds: list[RoundTemplates] = []
        self._live: set[Template] = set()
        self._lock = threading.Lock()
        self._closing = threading.Event()

    @property
    def is_shared(self) -> bool:
        # The compiler imports other libraries, and the user's may be one of them.
        return self._are_alike and not self._has_compiler

    def prepare(self, round_: int) -> None:
        """Starts a round's templates in the background, so that no core waits for them."""
        with self._lock:
            self._find_or_start(round_)

    def take(self, round_: int) -> RoundTemplates:
        """They stay alive until `give_back`."""
        with self._lock:
            templates = self._find_or_start(round_)
            self.last_used = round_
            templates.users += 1
            templates.was_used = True
            self._rounds.remove(templates)
            self._rounds.append(templates)
            # A round that was prepared may have been run by other nodes alone.
            passed = [each for each in self._rounds if each.was_used or each.round < round_]
            idle = [each for each in passed if not each.users]
            for each in idle[:-_IDLE_ROUNDS_KEPT]:
                self._retire(each)
            return templates

    def give_back(self, templates: RoundTemplates) -> None:
        with self._lock:
            templates.users -= 1

    def share_if_alike(self, templates: Sequence[Template]) -> None:
        """Makes later rounds start one template for all arms, if these show that it would do."""
        first, *others = templates
        self._are_alike = bool(others) and all(map(first.is_alike, others))

    def preload_compiler(self) -> None:
        with self._lock:
            self._has_compiler = True

    def pids(self) -> Iterator[int]:
        return (template.pid for template in self._live.copy() if template.pid)

    def close(self) -> None:
        with self._lock:
            self._closing.set()
        for template in self._live.copy():
            self._close(template)

    def _find_or_start(self, round_: int) -> RoundTemplates:
        for templates in [each for each in self._rounds if each.round == round_]:
            if templates.has_compiler == self._has_compiler and not templates.is_broken():
                return templates
            if not templates.users:
                self._retire(templates)
        groups = [self._arms] if self.is_shared else [[arm] for arm in self._arms]
        starting: list[Future[Template]] = [Future() for _ in groups]
        templates = RoundTemplates(round_, self._has_compiler, starting, self._arms)
        self._rounds.append(templates)
        layout = secrets.randbits(32) if len(self._arms) > 1 else None
        for arms, future in zip(groups, starting, strict=True):
            preload = [name for arm in arms for name in _loadable(self._workspace.target_of(arm))]
            preload += ["sweeps.harness.compiler"] * templates.has_compiler
            arguments = (arms[0], preload, layout, future)
            threading.Thread(target=self._start, args=arguments, daemon=True).start()
        return templates

    def _start(
        self, arm: Arm, preload: Sequence[str], layout: int | None, future: Future[Template]
    ) -> None:
        template = None
        try:
            with self._startup_cpus() as cpus:
                with self._lock:
                    if self._closing.is_set():
                        raise MachineFault("the agent is closing")
                    template = Template(self._workspace, arm, preload, cpus, layout)
                    self._live.add(template)
                template.wait_until_ready(self._closing)
        except Exception as error:
            if template:
                self._close(template)
            future.set_exception(error)
        else:
            future.set_result(template)

    def _retire(self, templates: RoundTemplates) -> None:
        self._rounds.remove(templates)
        for future in templates.starting:
            future.add_done_callback(self._close_started)

    def _close_started(self, future: Future[Template]) -> None:
        if not future.exception():
            self._close(future.result())

    def _close(self, template: Template) -> None:
        template.close()
        self._live.discard(template)


def _loadable(target: Target) -> tuple[str, ...]:
    """What a template may load for its trials: our own modules, and a user's file to compile."""
    if target.lists_its_cases:
        return get_adapter(target.kind).preload
    is_safe = target.kind == "file" or target.location.startswith("sweeps.benchmarks.")
    return (target.location,) if is_safe else ()
