"""The loop of a run: events from the fleet go to the scheduler, and its shards go back."""

import time
from collections import Counter
from collections.abc import Sequence

from orchestrator.case import Case
from orchestrator.errors import SweepError
from orchestrator.formatting import plural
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
from orchestrator.run.fleet import Fleet
from orchestrator.run.observer import Observer
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import MOST_ATTEMPTS, Scheduler

_UNITS = {"cpu": "core", "cuda": "GPU"}


class Loop:
    def __init__(
        self,
        scheduler: Scheduler,
        fleet: Fleet,
        recorder: Recorder,
        arms: Sequence[Arm],
        observer: Observer,
    ) -> None:
        self._scheduler = scheduler
        self._fleet = fleet
        self._recorder = recorder
        self._arms = arms
        self._observer = observer

    def add_node(self, ready: Ready) -> None:
        self._scheduler.add_node(ready.node, ready.offers)
        self._recorder.record.nodes[ready.node] = [offer.hardware for offer in ready.offers]
        offers = (
            f"{plural(offer.capacity, _UNITS[offer.device])} of {offer.hardware}"
            for offer in ready.offers
        )
        self._observer.note(f"Node {ready.node}: {'; '.join([*offers, *ready.notes])}")

    def skip(self, misfits: Sequence[tuple[Case, str]]) -> None:
        for reason, count in Counter(reason for _, reason in misfits).items():
            self._observer.note(f"Skipping {plural(count, 'case')}: {reason}")
        for index, (case, reason) in enumerate(misfits, start=1):
            rows = self._recorder.label(case, self._untimed_rows("skipped", reason), round=0)
            self._recorder.add(case, rows, self._scheduler.unfinished + len(misfits) - index)
        self._recorder.flush()

    def run(self) -> None:
        scheduler = self._scheduler
        while scheduler.unfinished:
            for node, shard in scheduler.shards():
                self._fleet.assign(node, shard)
            self._recorder.flush()  # After the shards, so that no node waits for the disk.
            for node in scheduler.drained_nodes():
                scheduler.remove_node(node)
                self._fleet.release(node)
            if not scheduler.is_busy and not self._fleet.starting:
                raise SweepError(
                    f"No node is left that can run {plural(scheduler.unfinished, 'case')}."
                )
            for event in self._fleet.events():
                self._handle(event)
            self._observer.tick(scheduler.tasks_left)
        self._recorder.flush()

    def _handle(self, event: Event) -> None:
        if isinstance(event, Ready):
            self.add_node(event)
        elif isinstance(event, Finished):
            rows = self._label(event.node, event.task, event.rows)
            if self._scheduler.finish(event.node, event.task, rows):
                self._recorder.add(event.task.case, rows, self._scheduler.unfinished)
        elif isinstance(event, Faulted):
            if self._scheduler.fault(event.node, event.task):
                self._give_up(event.node, event.task, event.reason)
        elif isinstance(event, Lost | Unusable):
            self._observer.note(f"Lost {event.node}: {event.reason}")
            for task in self._scheduler.remove_node(event.node):
                self._give_up(event.node, task, event.reason)

    def _give_up(self, node: str, task: Task, reason: str) -> None:
        message = f"{MOST_ATTEMPTS} attempts each lost their template or node; the last: {reason}"
        rows = self._label(node, task, self._untimed_rows("crashed", message))
        self._recorder.add(task.case, rows, self._scheduler.unfinished)

    def _label(self, node: str, task: Task, rows: list[Row]) -> list[Row]:
        return self._recorder.label(
            task.case, rows, node=node, hardware=task.hardware, round=task.round
        )

    def _untimed_rows(self, status: str, message: str) -> list[Row]:
        now = round(time.time() * 1e6)
        return [
            {"arm": arm.name, "status": status, "message": message, "started_at": now}
            for arm in self._arms
        ]
