"""Keeps what a comparison needs of a dataset's rows, as columns, by case, hardware and arm."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.features import read_layout
from orchestrator.analysis.flags import usual_flags
from orchestrator.analysis.grouped import Array, Grouped, as_numpy, number_distinct
from orchestrator.analysis.samples import RoundPairer
from orchestrator.analysis.steady import has_enough_quiet_rounds
from orchestrator.model.build import INSTALLATION_COLUMNS, Installation
from orchestrator.model.case import parse_all
from orchestrator.model.comparison import ObservedCase
from orchestrator.store.schema import TRIALS

Trials: TypeAlias = pa.Table | Iterable[pa.Table]
T = TypeVar("T")


class Setting(NamedTuple):
    """What a trial ran, and how. Most of an arm's trials have the same."""

    installation: Installation
    modules: tuple[tuple[str, str], ...]
    pairing: str | None
    timer: str | None
    device_method: str | None
    arm_params: str | None
    python_version: str | None
    arm_revision: str | None
    code_digest: str | None

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Setting":
        return cls(
            Installation.of(row), tuple(row["modules"] or ()), *map(row.get, cls._fields[2:])
        )


_FIGURES = ["round", "median_s", "steady_s", "quiet_share", "extra_memory_bytes", "compile_s"]
_OF_THE_SETTING = [*Setting._fields[1:], *INSTALLATION_COLUMNS]
_OF_THE_CASE = ["case_id", "params", "device", "threads", "inputs"]
_KEPT = [*_FIGURES, "case_id", "hardware", "arm", "flags", "is_timed"]
COLUMNS = [
    *("run_id", "benchmark", "arm", "hardware", "status", "message", "flags", "quiet_s"),
    *("outputs", "outputs_message", *_OF_THE_CASE, *_FIGURES, *_OF_THE_SETTING),
]


class Untimed(NamedTuple):
    status: str
    message: str | None


class Outputs(NamedTuple):
    outputs: str | None = None
    outputs_message: str | None = None


class ByRound(NamedTuple):
    """A figure of each case, for the rounds that have it."""

    rounds: Grouped
    figures: Grouped

    def of_case(self, at: int) -> dict[int, float]:
        return dict(zip(self.rounds[at].tolist(), self.figures[at].tolist(), strict=True))

    def where(self, is_kept: Array) -> "ByRound":
        return ByRound(self.rounds.where(is_kept), self.figures.where(is_kept))


class _Repeated(Generic[T]):
    """Some columns whose values repeat. Each distinct one is made once, and rows get its number."""

    def __init__(self, columns: Sequence[str], make: Callable[[dict[str, Any]], T]) -> None:
        self._columns, self._make = columns, make
        self.numbers: dict[T, int] = {}

    def number(self, trials: pa.Table, is_wanted: Array) -> Array:
        """Gives -1 to the rows that are not wanted."""
        wanted = trials.select(self._columns).filter(is_wanted)
        here, rows = number_distinct(wanted.columns)
        made = map(self._make, wanted.take(rows).to_pylist())
        known = [self.numbers.setdefault(each, len(self.numbers)) for each in made]
        numbers = np.full(len(trials), -1, np.int32)
        numbers[is_wanted] = np.array(known)[here]
        return numbers


class RunTrials:
    """Given the run's `arms`, it also pairs each arm's rounds with those of the first.

    A place is a case on one kind of hardware.
    """

    def __init__(self, trials: Trials, arms: tuple[str, ...] = ()) -> None:
        self.run_id = self.benchmark = ""
        self.settings = _Repeated(_OF_THE_SETTING, Setting.of)
        self.untimed = _Repeated(Untimed._fields, lambda row: Untimed(**row))
        self.outputs = _Repeated(Outputs._fields, lambda row: Outputs(**row))
        self.places: dict[str, dict[str | None, int]] = {}  # by case id and hardware, in order
        self._described: list[pa.Table] = []
        self._timed_in_first_round: set[str] = set()
        kept, pairer, count = [], RoundPairer(arms), 0
        for table in _completed(trials):
            table = table.append_column("row", pa.array(count + np.arange(len(table))))
            kept.append(self._keep(table))
            count += len(table)
            if arms:
                pairer.add(table)
        if kept:
            self._group(pa.concat_tables(kept))
            self.columns["by_medians"], self.columns["by_means"] = pairer.log_ratios(count)

    def of_arm(self, arm: str, places: Array) -> "ArmTrials":
        is_of_arm = as_numpy(pc.equal(self._arms, arm))
        rows = self._rows.having(is_of_arm)
        # A trial that never reached a node has no hardware, and ends the case everywhere.
        return ArmTrials(self, rows.take(places), rows.take(self._unplaced[places]))

    def cases(self, case_ids: Sequence[str]) -> list[ObservedCase]:
        if not case_ids:
            return []
        rows = pa.concat_tables(self._described)
        # The same row whatever the order of the table, in case the arms lay their inputs out apart.
        order = [("is_timed", "descending"), ("round", "ascending"), ("arm", "ascending")]
        best = pc.sort_indices(rows, order)
        wanted = pc.index_in(pa.array(case_ids, pa.string()), rows["case_id"].take(best))
        rows = rows.take(best.take(wanted))
        params = parse_all(rows["params"].to_pylist())
        layouts = map(read_layout, params, rows["inputs"].to_pylist())
        places = rows["device"].to_pylist(), rows["threads"].to_pylist()
        return list(map(ObservedCase, case_ids, params, *places, layouts))

    def arms_with(self, kind: str) -> dict[str, set[str]]:
        """Returns the arms that have a `failure`, or a `skip`, by case id."""
        found: dict[str, set[str]] = {}
        rows = np.flatnonzero(self.columns[kind] >= 0)
        arms = self._arms.take(rows).to_pylist()
        for case_id, arm in zip(self._case_ids.take(rows).to_pylist(), arms, strict=True):
            found.setdefault(case_id, set()).add(arm)
        return found

    def _keep(self, table: pa.Table) -> pa.Table:
        self.run_id, self.benchmark = table["run_id"][-1].as_py(), table["benchmark"][-1].as_py()
        is_timed, status = as_numpy(table["is_timed"]), table["status"]
        is_ok, is_skipped = (as_numpy(pc.equal(status, each)) for each in ("ok", "skipped"))
        outputs, message = (as_numpy(pc.not_equal(table[name], "")) for name in Outputs._fields)
        numbers = {
            "setting": self.settings.number(table, is_timed),
            "failure": self.untimed.number(table, ~is_ok & ~is_skipped),
            "skip": self.untimed.number(table, is_skipped),
            "outputs": self.outputs.number(table, outputs | message),
        }
        self._described.append(self._may_describe_their_case(table))
        return pa.table({name: table[name] for name in _KEPT} | numbers)

    def _may_describe_their_case(self, table: pa.Table) -> pa.Table:
        """Params and inputs may be long, so a later round's are kept only if they may be needed."""
        is_first = as_numpy(pc.equal(table["round"], 0))
        known, case_ids = self._timed_in_first_round, as_numpy(table["case_id"])
        known.update(case_ids[is_first & as_numpy(table["is_timed"])])
        is_needed = is_first | ~np.fromiter(map(known.__contains__, case_ids), bool)
        return table.select([*_OF_THE_CASE, "is_timed", "round", "arm"]).filter(is_needed)

    def _group(self, table: pa.Table) -> None:
        self._case_ids, self._arms, self.flags = table["case_id"], table["arm"], table["flags"]
        self.arms_seen: list[str] = sorted(self._arms.unique().to_pylist())
        numeric = table.drop_columns(["case_id", "hardware", "arm", "flags"])
        self.columns = {name: as_numpy(numeric[name]) for name in numeric.column_names}
        keys = table.select(["case_id", "hardware"])
        place, first_rows = number_distinct(keys.columns)
        keys = keys.take(first_rows).append_column("place", pa.array(np.arange(len(first_rows))))
        keys = keys.sort_by([("case_id", "ascending"), ("hardware", "ascending")])
        for case_id, hardware, at in zip(*keys.to_pydict().values(), strict=True):
            self.places.setdefault(case_id, {})[hardware] = at
        nowhere = len(keys)  # a place without rows
        self._unplaced = np.full(nowhere, nowhere)
        for by_hardware in self.places.values():
            if len(by_hardware) > 1 and None in by_hardware:
                unplaced = by_hardware.pop(None)
                self._unplaced[list(by_hardware.values())] = unplaced
        by_round = np.argsort(self.columns["round"], kind="stable")
        self._rows = Grouped.rows(place[by_round], nowhere + 1).of(by_round)


class ArmTrials:
    """One arm's trials at some of a run's places. Its arrays and lists have an item for each."""

    def __init__(self, run: RunTrials, rows: Grouped, unplaced: Grouped) -> None:
        self._run = run
        self.timed = rows.having(run.columns["is_timed"])
        self.rounds = self.timed.sizes
        failures, skips = (self._last(kind, rows, unplaced) for kind in ("failure", "skip"))
        self.has_failed = failures >= 0
        untimed = [*run.untimed.numbers, None]
        self.failures, self.skips = ([untimed[at] for at in e.tolist()] for e in (failures, skips))
        outputs = [*run.outputs.numbers, Outputs()]
        self.outputs = [outputs[at] for at in self._last("outputs", rows).tolist()]

    def column(self, name: str) -> Array:
        return self._run.columns[name]

    def by_round(self, figure: str) -> ByRound:
        rows = self.timed.having(~np.isnan(self.column(figure)))
        return ByRound(rows.of(self.column("round")), rows.of(self.column(figure)))

    def flags(self) -> dict[str, Array]:
        return usual_flags(self._run.flags, self.timed, self.column("steady_s"))

    def settings(self) -> set[Setting]:
        known = list(self._run.settings.numbers)
        return {known[at] for at in np.unique(self.timed.of(self.column("setting")).values)}

    def of_settings(self, read: Callable[[Setting], float]) -> Grouped:
        """Returns a number for each timed trial."""
        numbers = np.array(list(map(read, self._run.settings.numbers)))
        return self.timed.of(self.column("setting")).of(numbers)

    def _last(self, kind: str, *sources: Grouped) -> Array:
        """Returns the number in the row that was stored last, from the first source with one."""
        numbers, found = self.column(kind), np.full(len(self.timed), -1)
        for rows in reversed(sources):
            last = rows.having(numbers >= 0).sorted().last_row()
            found = np.where(last >= 0, numbers[last], found)
        return found


def is_steady(before: ArmTrials, after: ArmTrials) -> Array:
    """Marks where both sides have enough steady times."""
    old, new = (
        has_enough_quiet_rounds(side.by_round("steady_s").rounds.sizes, side.rounds)
        for side in (before, after)
    )
    both: Array = old & new
    return both


def log_times(before: ArmTrials, after: ArmTrials) -> tuple[ByRound, ByRound]:
    """Returns the logs of each side's steady times, or else of its medians."""
    uses_steady = is_steady(before, after)

    def of_side(side: ArmTrials) -> ByRound:
        rows = side.timed
        steady, medians = (rows.of(side.column(name)).values for name in ("steady_s", "median_s"))
        logs = np.log(np.where(uses_steady[rows.group], steady, medians))
        return ByRound(rows.of(side.column("round")), rows.like(logs)).where(~np.isnan(logs))

    return of_side(before), of_side(after)


def _completed(trials: Trials) -> Iterator[pa.Table]:
    """Adds `is_timed`, and the columns that a table lacks."""
    for table in filter(len, [trials] if isinstance(trials, pa.Table) else trials):
        for name in set(COLUMNS).difference(table.column_names):
            kind = TRIALS.field(name).type if name in TRIALS.names else pa.float64()
            table = table.append_column(name, pa.nulls(len(table), kind))
        is_timed = pc.and_(pc.equal(table["status"], "ok"), pc.greater(table["median_s"], 0))
        yield table.append_column("is_timed", is_timed.fill_null(False))
