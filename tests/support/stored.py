"""Finished runs with chosen times, written by the store's own writers but measured by nobody."""

from datetime import UTC, datetime

from orchestrator.model.case import Case, canonical_json
from orchestrator.model.events import Tally
from orchestrator.run.backlog import Backlog, RoundRule
from orchestrator.run.recorder import Recorder
from orchestrator.spec.model import Spec
from orchestrator.store.record import RunRecord
from orchestrator.store.runs import new_run_id

BENCHMARK = "bench.py:bench"
HARDWARE = "Test CPU"


def case(device="cpu", threads=1, tags=(), **params):
    return Case.of(BENCHMARK, canonical_json(params), device, threads, tuple(tags))


def trial(of, seconds, round=0, **columns):
    """A case and its row. `seconds` of None makes it an error."""
    result = {"status": "error", "message": "RuntimeError: no"}
    if seconds is not None:
        result = {"status": "ok", "median_s": seconds, "samples_s": [seconds] * 3}
    software = {"torch_version": "2.13.0", "torch_revision": "a" * 40, "env": "{}"}
    place = {"hardware": HARDWARE, "node": "node", "arm": "default", "round": round}
    return of, {**result, **software, **place, **columns}


def write_run(store, trials, *, name="example", at=None, labels=None, spec=None, finished=True):
    at = at or datetime.now(UTC)
    trials = list(trials)
    cases = list(dict.fromkeys(each for each, _ in trials))
    record = RunRecord(
        run_id=new_run_id(at),
        name=name,
        benchmark=BENCHMARK,
        created_at=at,
        spec_path=f"/specs/{name}.yaml",
        spec=Spec.model_validate({"benchmark": BENCHMARK, **(spec or {})}).model_dump(mode="json"),
        tags=[],
        labels=labels or {},
        revision=None,
        file_digests={},
        sweep_version="0",
        cluster="no cluster",
        nodes={},
        software={},
        tally=Tally(),
    )
    backlog = Backlog([], RoundRule(1, lambda *_: False), 0)
    outcomes = {(each, row["hardware"]): row["status"] for each, row in trials}
    backlog.outcomes.update(s if s in ("ok", "skipped") else "failed" for s in outcomes.values())
    run = store.run(record.run_id)
    with run.writing():
        run.journal.replace([])
        run.write_cases(cases)
        recorder = Recorder(run, record, backlog)
        for each, row in trials:
            recorder.add(recorder.label(each, [{"started_at": int(at.timestamp() * 1e6), **row}]))
        recorder.save()
        if finished:
            recorder.merge()
    return run
