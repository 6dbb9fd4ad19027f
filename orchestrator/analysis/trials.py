"""Groups a dataset's rows by case, hardware and arm."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from orchestrator.analysis.estimate import is_timed
from orchestrator.analysis.features import read_layout
from orchestrator.model.build import INSTALLATION_COLUMNS
from orchestrator.model.comparison import ObservedCase
from orchestrator.model.row import Row

_COLUMNS = (
    *("run_id", "case_id", "benchmark", "arm", "hardware", "params", "device", "threads", "round"),
    *("status", "message", "median_s", "pairing", "flags", "timer", "device_method"),
    *INSTALLATION_COLUMNS,
)
_IF_PRESENT = {"steady_s", "quiet_s", "quiet_share"}


class Trial(Row, total=False):
    steady_s: float | None
    inputs_at: tuple[pa.Array, int]


@dataclass(slots=True)
class ArmTrials:
    """The trials of one case in one arm, on one kind of hardware."""

    timed: dict[int, Trial] = field(default_factory=dict)
    failure: Row | None = None
    skip: Row | None = None

    def add(self, row: Trial) -> None:
        if is_timed(row):
            self.timed[row["round"]] = row
        elif row["status"] == "skipped":
            self.skip = row
        elif row["status"] != "ok":
            self.failure = row

    def times(self, *, steady: bool) -> dict[int, float]:
        """Returns each round's median or, for the rounds that had a quiet core, its steady time."""
        rounds = sorted(self.timed.items())
        found = ((at, row.get("steady_s") if steady else row["median_s"]) for at, row in rounds)
        return {at: seconds for at, seconds in found if seconds}


@dataclass(slots=True)
class CaseTrials:
    case: ObservedCase
    by_hardware: dict[str | None, dict[str, ArmTrials]]

    @property
    def failed_arms(self) -> set[str]:
        sides = self.by_hardware.values()
        return {arm for by_arm in sides for arm, trials in by_arm.items() if trials.failure}

    @property
    def is_skipped(self) -> bool:
        return any(
            trials.skip for by_arm in self.by_hardware.values() for trials in by_arm.values()
        )


def group_trials(table: pa.Table) -> dict[str, CaseTrials]:
    rows_by_case: dict[str, list[Trial]] = {}
    for row in _read_rows(table):
        rows_by_case.setdefault(row["case_id"], []).append(row)
    return {case_id: _group_case(rows) for case_id, rows in sorted(rows_by_case.items())}


def _group_case(rows: list[Trial]) -> CaseTrials:
    kinds = sorted({row["hardware"] for row in rows} - {None}, key=str) or [None]
    by_hardware: dict[str | None, dict[str, ArmTrials]] = {kind: {} for kind in kinds}
    for row in rows:
        # A trial that never reached a node has no hardware, and ends the case everywhere.
        for kind in kinds if row["hardware"] is None else [row["hardware"]]:
            by_hardware[kind].setdefault(row["arm"], ArmTrials()).add(row)
    # The same row whatever the order of the table, in case the arms lay their inputs out apart.
    first = min(rows, key=lambda row: (not is_timed(row), row["round"], row["arm"]))
    params = json.loads(first["params"])
    inputs, index = first["inputs_at"]
    layout = read_layout(params, inputs[index].as_py())
    case = ObservedCase(first["case_id"], params, first["device"], first["threads"], layout)
    return CaseTrials(case, by_hardware)


def _read_rows(table: pa.Table) -> Iterator[Trial]:
    """Samples and inputs stay in Arrow's memory: as Python objects they would dwarf the rest."""
    for batch in table.to_batches():
        if batch.num_rows == 0:
            continue
        samples, inputs = batch["samples_s"], batch["inputs"]
        values = samples.values.to_numpy(zero_copy_only=False)
        offsets = samples.offsets.to_pylist()
        columns = [
            *_COLUMNS,
            *_IF_PRESENT.intersection(batch.column_names),
        ]
        for index, row in enumerate(batch.select(columns).to_pylist()):
            row["samples_s"] = values[offsets[index] : offsets[index + 1]]
            row["inputs_at"] = (inputs, index)
            yield row
