"""Runs with rows like those of real trials, for the benchmarks of the coordinator and the store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orchestrator.model.row import Row
from orchestrator.store.record import RunRecord
from orchestrator.store.runs import Store
from orchestrator.store.stored_run import StoredRun

_EXAMPLE = Store(Path(__file__).parents[1] / "store/format-1").find("latest")
_LABELS = {"run_id", "sweep", "benchmark", "revision", "case_id", "params", "tags", "device"}
_LABELS |= {"threads", "node", "hardware", "round"}
SAMPLES = 100


def new_run(store: Path) -> tuple[StoredRun, RunRecord]:
    record = _EXAMPLE.read_record().model_copy(update={"finished_at": None})
    run = Store(store).run(record.run_id)
    run.journal.replace([])
    run.write_record(record)
    return run, record


def agent_rows() -> Iterator[Row]:
    """Endless `ok` rows as an agent sends them, each with samples of its own."""
    example = next(row for [row] in _EXAMPLE.journal.read() if row["status"] == "ok")
    row = {name: value for name, value in example.items() if name not in _LABELS}
    chance = np.random.default_rng(0)
    while True:
        for samples in chance.lognormal(-12, 0.05, (1000, SAMPLES)).tolist():
            first, second, third = samples[:3]
            yield row | {
                "samples_s": samples,
                "median_s": first,
                "wall_s": first,
                "first_call_s": 10 * second,
                "rates": {"elements": 8 / first},
                "duration_s": 3e4 * third,
            }
