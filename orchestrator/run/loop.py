"""Passes the agents' events to the scheduler, and the scheduler's shards to the agents."""

import contextlib
import gc
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.case import Case
from orchestrator.model.errors import ExitCode, SweepError, describe_error
from orchestrator.model.events import LogLine, OnEvent, Progress, RunStarted, TrialFailed
from orchestrator.model.formatting import first_line, format_duration, plural
from orchestrator.model.row import FAILURES, Row, Status, timestamp_now
from orchestrator.model.task import Task
from orchestrator.node.messages import AgentEvent, Faulted, Finished, Imports, Lost, Ready, Unusable
from orchestrator.run.agent_pool import AgentPool
from orchestrator.run.backlog import CaseProgress
from orchestrator.run.profiling import profile_worst
from orchestrator.run.provenance import KnownHosts, add_node_to_record
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import MOST_ATTEMPTS, Scheduler
from orchestrator.store.profiles import write_profile
from sweeps.devices import DEVICES

_LOOK_AROUND_EVERY_S = 0.25
_LONG_WAIT_S = 10
_MOST_FAILURES_REPORTED = 20
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Stopped(SweepError):
    def __init__(self, reason: str, exit_code: ExitCode = ExitCode.NOT_FINISHED) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


@dataclass(frozen=True)
class StopConditions:
    """Ends a run before all its cases are done."""

    fail_fast: bool = False
    time_budget: float | None = None
    since: float = field(default_factory=time.monotonic)

    def check_time(self) -> None:
        if self.time_budget is not None and time.monotonic() - self.since > self.time_budget:
            raise Stopped(f"The time budget of {format_duration(self.time_budget)} is spent.")


@contextlib.contextmanager
def _seldom_collecting_garbage() -> Iterator[None]:
    """Rows hold no cycles, but a batch of them would set off many collections."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@dataclass
class Loop:
    scheduler: Scheduler
    pool: AgentPool
    recorder: Recorder
    on_event: OnEvent
    stops: StopConditions
    _failures: int = 0
    _has_reported_undecided: bool = False
    _start_costs: dict[str, float] = field(default_factory=dict)  # by node
    _hosts: KnownHosts = field(default_factory=KnownHosts)

    def add_node(self, ready: Ready) -> None:
        if clash := self._hosts.add(ready):
            self.on_event(LogLine(f"Warning: {clash}.", is_warning=True))
        self._take_imports(ready.node, ready.imports)
        self.scheduler.add_node(ready.node, ready.offers)
        self._start_costs[ready.node] = ready.start_cost_s
        self.scheduler.backlog.forecast.round_cost_s = sum(self._start_costs.values())
        record = self.recorder.record
        if record.nodes.get(ready.node) == ready.offers and record.tally.trials:
            return
        offers = [
            f"{plural(each.capacity, DEVICES[each.device].unit)} of {each.hardware}"
            for each in ready.offers
        ]
        self.on_event(LogLine(f"Node {ready.node}: {'; '.join(offers + ready.notes)}"))
        if ready.offers not in record.nodes.values():
            # A resume that met rows of hardware that is not on record would measure them again.
            self.recorder.save_at_next_flush()
        for warning in add_node_to_record(record, ready):
            self.on_event(LogLine(warning, is_warning=True))

    def skip(self, misfits: Sequence[tuple[CaseProgress, str]]) -> None:
        for reason, count in Counter(reason for _, reason in misfits).items():
            self.on_event(LogLine(f"Skipping {plural(count, 'case')}: {reason}"))
        for misfit, reason in misfits:
            rows = self._untimed_rows("skipped", reason)
            self.recorder.add(
                self.recorder.label(misfit.case, rows, {"hardware": misfit.hardware, "round": 0})
            )

    def run(self) -> None:
        """Measures what is left and merges it. If the run stops first, its record says why."""
        recorder = self.recorder
        self.pool.demand = self.scheduler.demand
        try:
            self.on_event(RunStarted(recorder.record.run_id, recorder.tally()))
            with _seldom_collecting_garbage():
                self._measure()
                self._profile()
                self.pool.close()
                recorder.merge()
        except (KeyboardInterrupt, SweepError, OSError) as error:
            recorder.record.stop_reason = describe_error(error)
            with contextlib.suppress(SweepError):
                recorder.save()
                if recorder.record.job and isinstance(error, KeyboardInterrupt):
                    recorder.run.cancel()  # Ray signals a job only when it is asked to stop it.
            raise

    def _measure(self) -> None:
        scheduler = self.scheduler
        began = looked_at = worked_at = time.monotonic()
        while self._has_work():
            self._deal()
            self.recorder.flush()  # After the shards, so that no node waits for the disk.
            now = time.monotonic()
            if scheduler.is_busy or self.pool.starting:
                worked_at = now
            if now - looked_at > _LOOK_AROUND_EVERY_S:
                looked_at = now
                self._look_around(waited=now - began, stalled=now - worked_at)
            for event in self.pool.events() if self._has_work() else []:
                self._handle(event)
        self.recorder.save()

    def _deal(self) -> None:
        self.pool.deal(dict(self.scheduler.shards()))

    def _profile(self) -> None:
        """Stores profiles of the worst changes. A failure here never fails the run."""
        elapsed_s = time.monotonic() - self.stops.since
        profiles = profile_worst(
            self.pool,
            [] if self.pool.config.is_binary else self.scheduler.backlog.worst.cases,
            self.scheduler.offers,
            elapsed_s,
            self.on_event,
        )
        try:
            for profile in profiles:
                if profile:
                    write_profile(self.recorder.run, self.recorder.record, profile)
                self._check_for_stop()
        except (SweepError, OSError) as error:
            self.on_event(LogLine(f"Profiling stopped. {describe_error(error)}"))

    def _check_for_stop(self) -> None:
        if self.recorder.is_cancelled():
            raise Stopped("Cancelled.", ExitCode.INTERRUPTED)
        self.stops.check_time()

    def _has_work(self) -> bool:
        """Counts a starting node too, since new hardware may need every case again."""
        backlog = self.scheduler.backlog
        return bool(backlog.unfinished or (backlog.each_hardware and self.pool.starting))

    def _look_around(self, waited: float, stalled: float) -> None:
        backlog = self.scheduler.backlog
        for node in self.scheduler.set_silent(self.pool.silent_nodes()):
            self.on_event(LogLine(f"Lost {node} for now: it is silent, so its work moves"))
            self._deal()  # before an idle node is let go
        if (needs := self.scheduler.stranded_needs()) and not self.pool.starting:
            offers = self.recorder.record.nodes
            self.pool.recall_one(lambda node: any(n.fits(o) for n in needs for o in offers[node]))
        will_profile = {each.node for each in backlog.worst.cases}
        for node in self.scheduler.drained_nodes():
            if node not in will_profile:
                self.scheduler.remove_node(node)
                self.pool.release(node)
        if waited >= self.pool.wanted.wait and not self.pool.starting:
            self.skip(backlog.skip_misfits())
        if (
            stalled > self.pool.wanted.wait
            and backlog.unfinished
            and not self.pool.finds_a_new_node()
        ):
            raise Stopped(f"No node is left that can run {plural(backlog.unfinished, 'case')}.")
        self._check_for_stop()
        trials_left = backlog.tasks_left * len(self.pool.config.arms)
        left_s = backlog.forecast.seconds_left(waited)
        self.on_event(Progress(self.recorder.tally(), trials_left, waited, left_s))
        if backlog.undecided == backlog.unfinished > 0 and (left_s or 0) > _LONG_WAIT_S:
            self._report_undecided()

    def _report_undecided(self) -> None:
        backlog = self.scheduler.backlog
        if not self._has_reported_undecided:
            self._has_reported_undecided = True
            found = f"Found {plural(backlog.slower, 'slowdown')} so far. " * bool(backlog.slower)
            text = (
                f"{found}Going on with {plural(backlog.undecided, 'undecided case')}, for up to "
                f"{backlog.rule.most} rounds. `sweep compare` already shows the other verdicts."
            )
            self.on_event(LogLine(text))

    def _handle(self, event: AgentEvent) -> None:
        if isinstance(event, Ready):
            self.add_node(event)
        elif isinstance(event, Finished):
            self._take_imports(event.node, event.imports)
            for sha256, content in event.files.items():  # first, so that no row lacks its files
                self.recorder.run.write_artifact(sha256, content)
            rows = self._label(event.node, event.task, event.rows)
            for finished in self.scheduler.finish(event.node, event.task, rows):
                self._record(event.task.case, list(finished))
        elif isinstance(event, Faulted):
            if self.scheduler.fault(event.node, event.task, blameless=event.blameless):
                self._give_up(event.node, event.task, event.reason, event.log)
        elif isinstance(event, Lost | Unusable):
            self.on_event(LogLine(f"Lost {event.node}: {event.reason}"))
            blameless = isinstance(event, Unusable) or event.blameless
            for task in self.scheduler.remove_node(event.node, blameless=blameless):
                self._give_up(event.node, task, f"its agent or node was lost ({event.reason})")

    def _take_imports(self, node: str, imports: Imports) -> None:
        if warning := self.recorder.imports.add(node, imports.digests):
            self.on_event(LogLine(warning, is_warning=True))
        record = self.recorder.record
        if imports.has_untracked and record.revision:
            record.revision = record.revision.removesuffix("-dirty") + "-dirty"

    def _give_up(self, node: str, task: Task, reason: str, log: str = "") -> None:
        message = f"{reason}, in the last of {MOST_ATTEMPTS} attempts that all ended in a fault"
        rows = [row | {"log": log or None} for row in self._untimed_rows("crashed", message)]
        rows = [row for row in rows if row["arm"] not in task.ended_arms]
        self._record(task.case, self._label(node, task, rows))

    def _record(self, case: Case, rows: list[Row]) -> None:
        self.recorder.add(rows)
        failed = [row for row in rows if row["status"] in FAILURES]
        for row in failed:
            self._report_failure(case, row)
        if failed and self.stops.fail_fast and self.scheduler.backlog.unfinished:
            raise Stopped("Stopped at the first failure.", ExitCode.CASE_FAILED)

    def _report_failure(self, case: Case, row: Row) -> None:
        self._failures += 1
        if self._failures <= _MOST_FAILURES_REPORTED:
            arm = "" if row["arm"] == DEFAULT_ARM else f" [{row['arm']}]"
            text = f"{case.case_id} {case}{arm}: {first_line(row['message'])[:300]}"
            self.on_event(TrialFailed(row["status"], text))
        elif self._failures == _MOST_FAILURES_REPORTED + 1:
            self.on_event(
                LogLine("Further failures are only counted here. `sweep logs` has them all.")
            )

    def _label(self, node: str, task: Task, rows: list[Row]) -> list[Row]:
        place: Row = {"node": node, "hardware": task.hardware, "round": task.round}
        return self.recorder.label(task.case, rows, place)

    def _untimed_rows(self, status: Status, message: str) -> list[Row]:
        now = timestamp_now()
        return [
            {"arm": arm.name, "status": status, "message": message, "started_at": now}
            for arm in self.pool.config.arms
        ]
