"""The loop of a run: events from the fleet go to the scheduler, and its shards go back."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.case import Case
from orchestrator.errors import ExitCode, SweepError
from orchestrator.formatting import format_duration, plural
from orchestrator.node.messages import (
    Arm,
    Event,
    Faulted,
    Finished,
    Lost,
    Ready,
    Row,
    Task,
    Unusable,
)
from orchestrator.run.backlog import Progress
from orchestrator.run.fleet import Fleet
from orchestrator.run.observer import Observer
from orchestrator.run.provenance import add_node_to_record
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import MOST_ATTEMPTS, Scheduler
from orchestrator.status import FAILURES

_UNITS = {"cpu": "core", "cuda": "GPU"}
_LOOK_AROUND_EVERY_S = 0.25


class Stopped(SweepError):
    def __init__(self, reason: str, exit_code: ExitCode = ExitCode.NOT_FINISHED) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


@dataclass(frozen=True)
class Stops:
    """When to end a run before all its cases are done."""

    fail_fast: bool = False
    time_budget: float | None = None
    since: float = field(default_factory=time.monotonic)

    def check_time(self) -> None:
        if self.time_budget is not None and time.monotonic() - self.since > self.time_budget:
            raise Stopped(f"The time budget of {format_duration(self.time_budget)} is spent.")


@dataclass
class Loop:
    scheduler: Scheduler
    fleet: Fleet
    recorder: Recorder
    observer: Observer
    arms: Sequence[Arm]
    wait: float  # for a kind of node that is not there
    stops: Stops

    def add_node(self, ready: Ready) -> None:
        self.scheduler.add_node(ready.node, ready.offers)
        record = self.recorder.record
        if record.nodes.get(ready.node) == ready.offers and record.tally.trials:
            return
        offers = [
            f"{plural(each.capacity, _UNITS[each.device])} of {each.hardware}"
            for each in ready.offers
        ]
        self.observer.note(f"Node {ready.node}: {'; '.join(offers + ready.notes)}")
        for warning in add_node_to_record(record, ready):
            self.observer.note(warning)

    def skip(self, misfits: Sequence[tuple[Progress, str]]) -> None:
        for reason, count in Counter(reason for _, reason in misfits).items():
            self.observer.note(f"Skipping {plural(count, 'case')}: {reason}")
        for misfit, reason in misfits:
            rows = self._untimed_rows("skipped", reason)
            self.recorder.add(
                self.recorder.label(misfit.case, rows, hardware=misfit.hardware, round=0)
            )

    def run(self) -> None:
        scheduler = self.scheduler
        began = looked_at = worked_at = time.monotonic()
        while self._has_work():
            for node, shard in scheduler.shards():
                self.fleet.assign(node, shard)
            self.recorder.flush()  # After the shards, so that no node waits for the disk.
            now = time.monotonic()
            if scheduler.is_busy or self.fleet.starting:
                worked_at = now
            if now - looked_at > _LOOK_AROUND_EVERY_S:
                looked_at = now
                self._look_around(waited=now - began, stalled=now - worked_at)
            for event in self.fleet.events() if self._has_work() else []:
                self._handle(event)
        self.recorder.flush()

    def _has_work(self) -> bool:
        """A node that is still starting may be of a kind that needs every case."""
        backlog = self.scheduler.backlog
        return bool(backlog.unfinished or (backlog.each_hardware and self.fleet.starting))

    def _look_around(self, waited: float, stalled: float) -> None:
        backlog = self.scheduler.backlog
        for node in self.scheduler.drained_nodes():
            self.scheduler.remove_node(node)
            self.fleet.release(node)
        if waited >= self.wait and not self.fleet.starting:
            self.skip(backlog.skip_misfits())
        if stalled > self.wait and backlog.unfinished:
            raise Stopped(f"No node is left that can run {plural(backlog.unfinished, 'case')}.")
        if self.recorder.is_cancelled():
            raise Stopped("Cancelled.", ExitCode.INTERRUPTED)
        self.stops.check_time()
        self.observer.tick(self.recorder.tally(), backlog.tasks_left * len(self.arms))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Ready):
            self.add_node(event)
        elif isinstance(event, Finished):
            rows = self._label(event.node, event.task, event.rows)
            for finished in self.scheduler.finish(event.node, event.task, rows):
                self._record(event.task.case, list(finished))
        elif isinstance(event, Faulted):
            if self.scheduler.fault(event.node, event.task, blameless=event.blameless):
                self._give_up(event.node, event.task, event.reason, event.log)
        elif isinstance(event, Lost | Unusable):
            self.observer.note(f"Lost {event.node}: {event.reason}")
            blameless = isinstance(event, Unusable) or event.blameless
            for task in self.scheduler.remove_node(event.node, blameless=blameless):
                self._give_up(event.node, task, f"its agent or node was lost ({event.reason})")

    def _give_up(self, node: str, task: Task, reason: str, log: str = "") -> None:
        message = f"{reason}, in the last of {MOST_ATTEMPTS} attempts that all ended in a fault"
        rows = [row | {"log": log or None} for row in self._untimed_rows("crashed", message)]
        self._record(task.case, self._label(node, task, rows))

    def _record(self, case: Case, rows: list[Row]) -> None:
        self.recorder.add(rows)
        self.observer.recorded(case, rows)
        has_failed = any(row["status"] in FAILURES for row in rows)
        if has_failed and self.stops.fail_fast and self.scheduler.backlog.unfinished:
            raise Stopped("Stopped at the first failure.", ExitCode.CASE_FAILED)

    def _label(self, node: str, task: Task, rows: list[Row]) -> list[Row]:
        return self.recorder.label(
            task.case, rows, node=node, hardware=task.hardware, round=task.round
        )

    def _untimed_rows(self, status: str, message: str) -> list[Row]:
        now = round(time.time() * 1e6)
        return [
            {"arm": arm.name, "status": status, "message": message, "started_at": now}
            for arm in self.arms
        ]
