"""Starting a run and resuming one."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.cluster.alone import ThisMachine
from orchestrator.cluster.base import Cluster
from orchestrator.model.case import Case
from orchestrator.model.errors import NO_CASE_FITS, SweepError, UsageError
from orchestrator.model.formatting import format_place, plural
from orchestrator.model.row import Row
from orchestrator.model.task import Offer
from orchestrator.node.messages import AgentConfig, Ready
from orchestrator.run.agent_config import check_params, identical_arms, make_agent_config
from orchestrator.run.agent_pool import AgentPool
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.loop import Loop, StopConditions
from orchestrator.run.observer import Observer
from orchestrator.run.order import Order, Resumption, config_of
from orchestrator.run.provenance import changed_files, new_record, require_same_software
from orchestrator.run.recorder import Recorder
from orchestrator.run.scheduler import Scheduler
from orchestrator.spec.expansion import placements
from orchestrator.spec.loading import Plan
from orchestrator.spec.model import Nodes, Spec
from orchestrator.store.dataset import is_readable
from orchestrator.store.stored_run import StoredRun


def submit(
    order: Order, run: StoredRun, cluster: Cluster, observer: Observer, stops: StopConditions
) -> None:
    spec, config = order.plan.spec, order.config
    with open_pool(cluster, config, spec.nodes, observer) as pool:
        pool.demand = lambda: Counter(placements(spec) if spec.nodes.wait else [])
        nodes = pool.start_promptly(stops.check_time)
        plan = order.plan.with_listing(_listing(nodes))
        check_params(config, plan.cases, nodes[0])
        for warning in identical_arms(config, nodes[0]):
            observer.note(warning)
        record = new_record(replace(order, plan=plan), cluster.description)
        backlog = _backlog(spec, plan.cases, [offer for node in nodes for offer in node.offers])
        recorder = Recorder(run, record, backlog)
        loop = Loop(
            Scheduler(backlog), pool, recorder, observer, config.arms, spec.nodes.wait, stops
        )
        for node in nodes:
            loop.add_node(node)
        misfits = [] if spec.nodes.wait or pool.starting else backlog.skip_misfits()
        if not backlog.unfinished:
            reasons = sorted({reason for _, reason in misfits})
            raise UsageError(f"{NO_CASE_FITS}: each {', or '.join(reasons)}.")
        with run.writing():
            run.journal.replace([])
            run.write_cases(plan.cases)
            loop.skip(misfits)
            recorder.save()
            _finish(loop)


def resume(
    work: Resumption, run: StoredRun, cluster: Cluster, observer: Observer, stops: StopConditions
) -> None:
    failed = work.failed
    with run.writing():
        record = run.read_record()
        if record.finished_at and not (failed and record.tally.failed) and is_readable(run):
            observer.note(f"Run {run.run_id} is missing nothing.")
            return
        run.forget_cancel()  # Any later, it would take a new `cancel` for an old one.
        record.job = work.ray_job
        spec = Spec.model_validate(record.spec)
        offers = [offer for offers in record.nodes.values() for offer in offers]
        backlog = _backlog(spec, list(run.read_cases()), offers)
        recorder = Recorder(run, record, backlog)
        recorder.replay(drop_failures=failed)
        if not backlog.unfinished:  # Only the merge is missing, which needs no cluster.
            recorder.reopen(drop_failures=failed)
            recorder.merge()
            return
        config = work.config or config_of(record)
        if changed := changed_files(record, config):
            raise UsageError(
                f"{changed[0]} has changed since run {run.run_id} began, so new trials would not "
                "match the old. Restore it, or submit a new run."
            )
        with open_pool(cluster, config, spec.nodes, observer) as pool:
            loop = Loop(
                Scheduler(backlog), pool, recorder, observer, config.arms, spec.nodes.wait, stops
            )
            pool.demand = loop.scheduler.demand
            drops_rows = failed and record.tally.failed and not spec.nodes.wait
            nodes = (pool.start if drops_rows else pool.start_promptly)(stops.check_time)
            for node in nodes:
                require_same_software(record, node)
                loop.add_node(node)
            if drops_rows:
                _require_room_for_all(backlog, nodes)
            recorder.reopen(drop_failures=failed)
            _finish(loop)


def list_cases(plan: Plan, observer: Observer) -> Plan:
    """Has an agent on this machine ask a benchmark that brings its own cases for them."""
    config = replace(make_agent_config(plan.spec, plan.path), prepare=None)
    with open_pool(ThisMachine(), config, Nodes(), observer) as pool:
        return plan.with_listing(_listing(pool.start()))


@contextlib.contextmanager
def open_pool(
    cluster: Cluster, config: AgentConfig, wanted: Nodes, observer: Observer
) -> Iterator[AgentPool]:
    with (
        cluster.connected(),
        contextlib.closing(AgentPool(cluster, config, wanted, observer)) as pool,
    ):
        yield pool


def _require_room_for_all(backlog: Backlog, nodes: list[Ready]) -> None:
    """Failed rows and their logs are given up only for trials that can take their place."""
    offers = [offer for node in nodes for offer in node.offers]
    for need, count in backlog.needs.items():
        if count and not any(map(need.fits, offers)):
            wanted = format_place(need.device, need.threads)
            raise UsageError(
                f"No node here can run {plural(count, 'case')} ({wanted}"
                f"{f', on {need.hardware}' if need.hardware else ''}), so the run is as it was. "
                "Give the --address of a cluster that can."
            )


def _listing(nodes: list[Ready]) -> Iterator[Row]:
    """From every node, since a file may declare its GPU cases only where it finds a GPU."""
    for node in nodes:
        for probe in node.probes.values():
            yield from probe.get("cases", [])


def _backlog(spec: Spec, cases: Sequence[Case], offers: Sequence[Offer]) -> Backlog:
    measure = spec.measure
    if spec.arms:
        from orchestrator.analysis.stopping import StoppingRule  # It imports SciPy.

        kinds = Counter(
            device for device, _ in {(offer.device, offer.hardware) for offer in offers}
        )
        count = sum(kinds[case.device] if spec.nodes.each_hardware else 1 for case in cases)
        stopping = StoppingRule(measure.rounds, measure.max_rounds, measure.margin, max(count, 1))
        rule = RoundRule(measure.rounds, stopping.record)
    else:
        rule = RoundRule(measure.rounds, lambda _, rows: rows[0]["round"] + 1 < measure.rounds)
    backlog = Backlog(cases, rule, spec.seed, each_hardware=spec.nodes.each_hardware)
    backlog.meet(offers)
    return backlog


def _finish(loop: Loop) -> None:
    recorder = loop.recorder
    loop.pool.demand = loop.scheduler.demand
    try:
        loop.observer.started(recorder.record.run_id, recorder.tally())
        loop.run()
        loop.pool.close()
        recorder.merge()
    except (KeyboardInterrupt, SweepError, OSError) as error:
        recorder.record.stop_reason = str(error) or "Interrupted."
        with contextlib.suppress(SweepError):
            recorder.save()
            if recorder.record.job and isinstance(error, KeyboardInterrupt):
                recorder.run.cancel()  # Ray signals a job only when it is asked to stop it.
        raise
