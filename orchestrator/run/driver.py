"""Starting a run and resuming one."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.case import Case
from orchestrator.cluster.alone import ThisMachine
from orchestrator.cluster.base import Cluster
from orchestrator.errors import ExitCode, SweepError, UsageError
from orchestrator.node.messages import Job, Ready, Row
from orchestrator.run.fleet import Fleet
from orchestrator.run.job import check_params, make_job
from orchestrator.run.loop import Loop
from orchestrator.run.observer import Observer
from orchestrator.run.provenance import new_record
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import RoundRule, Scheduler
from orchestrator.run.shipping import digests
from orchestrator.spec.loading import Plan
from orchestrator.spec.model import Spec
from orchestrator.store.runs import Store, StoredRun


class Unfinished(SweepError):
    """A run stopped early. Its rows are safe, and `resume` runs the rest."""

    def __init__(self, run_id: str, reason: str, exit_code: ExitCode) -> None:
        super().__init__(reason)
        self.run_id = run_id
        self.exit_code = exit_code


def submit(plan: Plan, store: Store, cluster: Cluster, observer: Observer) -> StoredRun:
    job = make_job(plan.spec, plan.path)
    with _fleet(cluster, job, observer) as fleet:
        nodes = fleet.start()
        plan = plan.with_listing(_listing(nodes))
        check_params(job, plan.cases, nodes[0])
        record = new_record(plan, job, cluster.description)
        run = store.run(record.run_id)
        recorder = Recorder(run, record, len(plan.cases), observer)
        scheduler = Scheduler(plan.cases, _round_rule(plan.spec), plan.spec.seed)
        loop = _loop(scheduler, fleet, nodes, recorder, job, observer)
        misfits = scheduler.drop_misfits()
        if not scheduler.unfinished:
            reasons = sorted({reason for _, reason in misfits})
            raise UsageError(f"No selected case can run here: each {', or '.join(reasons)}.")
        run.create()
        with run.writing():
            run.write_cases(plan.cases)
            recorder.save()
            _finish(loop, misfits, fleet, recorder, observer)
    return run


def list_cases(plan: Plan, observer: Observer) -> Plan:
    """Has an agent on this machine ask a benchmark that brings its own cases for them."""
    with _fleet(ThisMachine(), make_job(plan.spec, plan.path), observer) as fleet:
        return plan.with_listing(_listing(fleet.start()))


def _listing(nodes: list[Ready]) -> Iterator[Row]:
    """From every node, since a file may declare its GPU cases only where it finds a GPU."""
    for node in nodes:
        for probe in node.probes.values():
            yield from probe.get("cases", [])


def resume(run: StoredRun, cluster: Cluster, observer: Observer, *, failed: bool) -> None:
    with run.writing():
        record = run.read_record()
        spec = Spec.model_validate(record.spec)
        job = make_job(spec, Path(record.spec_path))
        if changed := changed_files(record.file_digests, job):
            raise UsageError(
                f"{changed[0]} has changed since run {run.run_id} began, so new trials would not "
                "match the old. Restore it, or submit a new run."
            )
        cases = list(run.read_cases())
        recorder = Recorder(run, record, len(cases), observer)
        with _fleet(cluster, job, observer) as fleet:
            nodes = fleet.start()
            recorder.reopen(drop_failures=failed)
            scheduler = Scheduler(cases, _round_rule(spec), spec.seed, recorder.replay())
            recorder.update_tally(scheduler.unfinished)
            _finish(
                _loop(scheduler, fleet, nodes, recorder, job, observer),
                [],
                fleet,
                recorder,
                observer,
            )


def changed_files(recorded: dict[str, str], job: Job) -> list[str]:
    return sorted({path for path, _ in recorded.items() ^ digests(job.files).items()})


@contextlib.contextmanager
def _fleet(cluster: Cluster, job: Job, observer: Observer) -> Iterator[Fleet]:
    with cluster.connected(), contextlib.closing(Fleet(cluster, job, observer)) as fleet:
        yield fleet


def _round_rule(spec: Spec) -> RoundRule:
    rounds = spec.measure.rounds
    return RoundRule(rounds, lambda _, rows: rows[0]["round"] + 1 < rounds)


def _loop(
    scheduler: Scheduler,
    fleet: Fleet,
    nodes: list[Ready],
    recorder: Recorder,
    job: Job,
    observer: Observer,
) -> Loop:
    loop = Loop(scheduler, fleet, recorder, job.arms, observer)
    for node in nodes:
        loop.add_node(node)
    return loop


def _finish(
    loop: Loop,
    misfits: Sequence[tuple[Case, str]],
    fleet: Fleet,
    recorder: Recorder,
    observer: Observer,
) -> None:
    run_id = recorder.record.run_id
    try:
        loop.skip(misfits)
        observer.started(run_id, recorder.record.tally)
        loop.run()
        fleet.close()
        recorder.merge()
    except (KeyboardInterrupt, SweepError) as error:
        with contextlib.suppress(SweepError):
            recorder.flush()
            recorder.save()
        if isinstance(error, SweepError):
            raise Unfinished(run_id, str(error), ExitCode.NOT_FINISHED) from None
        raise Unfinished(run_id, "Interrupted.", ExitCode.INTERRUPTED) from None
