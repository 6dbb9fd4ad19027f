"""A run's cases, ready to be filtered, sorted and charted."""

import json
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.analysis.features import read_layout
from orchestrator.analysis.grouped import number_distinct
from orchestrator.analysis.summary import CASES
from orchestrator.model.case import parse_all, with_parsed_params
from orchestrator.model.comparison import ObservedCase
from orchestrator.model.formatting import first_line, format_params, without_colours
from orchestrator.model.row import FAILURES
from orchestrator.reports.html import size_axes
from orchestrator.reports.summary import (
    describe_disturbance,
    warn_of_differing_outputs,
    with_shown_times,
)
from orchestrator.reports.wording import one_line
from orchestrator.results.reading import read_summary
from orchestrator.results.search import CaseIndex, Findable
from orchestrator.store.dataset import read_trials
from orchestrator.store.filters import rows_with
from orchestrator.store.stored_run import StoredRun
from orchestrator.web.queries import CasesQuery
from orchestrator.web.scatter import bearing_on_time

Row = dict[str, Any]
_ORDERS = {
    "slowest": ("shown_s", "descending"),
    "fastest": ("shown_s", "ascending"),
    "noisiest": ("shown_spread", "descending"),
}
_TRIAL_COLUMNS = [
    *("case_id", "params", "hardware", "arm", "round", "node", "status", "message"),
    *("median_s", "iqr_s", "first_call_s", "flags", "torch_version", "log"),
]
_MOST_AXES = 12
_REASON_CHARS = 200


class Reason(NamedTuple):
    text: str
    cases: int
    example: str  # a case's id


class Trouble(NamedTuple):
    """The cases with one status other than `ok`, and their reasons, the commonest first."""

    status: str
    cases: int
    reasons: list[Reason]


class CaseTable:
    """The run's summary, with a `reason`, and a column for each axis."""

    def __init__(self, run: StoredRun) -> None:
        summary = read_summary(run)
        shown = with_shown_times(summary)
        for name in ("is_steady", "shown_s", "shown_spread"):  # The API gives every `steady_s`.
            summary = summary.append_column(name, shown[name])
        self.differing_outputs = warn_of_differing_outputs(summary)
        self.disturbance = describe_disturbance(summary)
        self._cases = cases = _observed(summary)
        self.table = summary.append_column("reason", _reasons(summary))
        self.axes: dict[str, str] = {}  # from a name to its column, the most telling first
        for name, sizes in list(size_axes(cases, "elements in the shape").items())[:_MOST_AXES]:
            # A param may be an integer that no float holds.
            values = [float(min(sizes.get(case.case_id, 0), 1e300)) or None for case in cases]
            self.axes[name] = f"axis_{len(self.axes)}"
            self.table = self.table.append_column(self.axes[name], pa.array(values, pa.float64()))
        self.axes = dict(
            sorted(self.axes.items(), key=lambda axis: -bearing_on_time(self.table, axis[1]))
        )
        self.choices = {
            name: sorted(filter(None, pc.unique(column).to_pylist()))
            for name, column in [
                ("tag", pc.list_flatten(summary["tags"])),
                *((name, summary[name]) for name in ("threads", "hardware", "arm")),
            ]
        }
        self.troubles = _troubles(self.table)

    def select(self, query: CasesQuery) -> pa.Table:
        table = self.table
        if query.q:
            table = table.take(pa.array(self._index.find(query.q), pa.int64()))
        if query.status:
            table = rows_with(table, status=FAILURES if query.status == "failed" else query.status)
        for name in ("reason", "threads", "hardware", "arm"):
            if (wanted := getattr(query, name)) is not None:
                table = rows_with(table, **{name: wanted})
        if query.tag:
            tagged = [
                not set(query.tag).isdisjoint(tags or ()) for tags in table["tags"].to_pylist()
            ]
            table = table.filter(pa.array(tagged, pa.bool_()))
        return table if query.sort == "plan" else table.sort_by([_ORDERS[query.sort]])

    @cached_property
    def _index(self) -> CaseIndex:
        columns = self.table.select(["hardware", "arm", "status", "flags", "message"]).to_pydict()
        notes = (
            " ".join([*flags, without_colours(message or "")])
            for flags, message in zip(columns.pop("flags"), columns.pop("message"), strict=True)
        )
        return CaseIndex(list(map(Findable, self._cases, *columns.values(), notes)))


def keep_by_texts(cases: pa.Table, is_wanted: Callable[..., bool]) -> pa.Table:
    """`is_wanted` is given a case's id, label, place, flags and message."""
    rows = cases.select(["case_id", "params", "device", "threads", "flags", "message"]).to_pylist()
    kept = []
    for row in rows:
        place = format_params({"device": row["device"], "threads": row["threads"]})
        label = format_params(json.loads(row["params"]))
        texts = [row["case_id"], label, place, *row["flags"], row["message"] or ""]
        kept.append(is_wanted(*texts))
    return cases.filter(pa.array(kept, pa.bool_()))


def count_cases(rows: pa.Table) -> int:
    """Counts as a run's tally does: once for each kind of hardware, whatever the arms."""
    return len(number_distinct(rows.select(["case_id", "hardware"]).columns)[1])


def _observed(summary: pa.Table) -> list[ObservedCase]:
    columns = summary.select(["case_id", "params", "device", "threads"]).to_pydict()
    columns["params"] = parse_all(columns["params"])
    shapes = (
        {name: each for name, each in params.items() if isinstance(each, (list, dict))}
        for params in columns["params"]
    )
    return list(map(ObservedCase, *columns.values(), (read_layout(each, None) for each in shapes)))


def _reasons(summary: pa.Table) -> pa.Array:
    outcomes = summary.select(["status", "message"])
    numbers, rows = number_distinct(outcomes.columns)
    return pa.array(map(_reason, outcomes.take(rows).to_pylist()), pa.string()).take(numbers)


def _reason(row: Row) -> str | None:
    text = one_line(first_line(without_colours(row["message"] or "")), _REASON_CHARS)
    return text or (None if row["status"] == "ok" else "No message")


def _troubles(table: pa.Table) -> list[Trouble]:
    troubles = []
    for status in (*FAILURES, "skipped"):
        rows = rows_with(table, status=status).select(["reason", "case_id", "hardware"])
        distinct = dict.fromkeys(zip(*rows.to_pydict().values(), strict=True))
        examples = {text: case_id for text, case_id, _ in reversed(distinct)}
        if counts := Counter(text for text, *_ in distinct).most_common():
            reasons = [Reason(text, count, examples[text]) for text, count in counts]
            troubles.append(Trouble(status, count_cases(rows), reasons))
    return troubles


def as_json(cases: pa.Table) -> list[Row]:
    rows = cases.select(CASES.names).to_pylist(maps_as_pydicts="strict")
    return list(map(with_parsed_params, rows))


def trials_of(run: StoredRun, case_id: str) -> list[Row]:
    rows = read_trials(run, _TRIAL_COLUMNS, case_id=case_id)
    return sorted(rows, key=lambda row: (row["hardware"] or "", row["round"]))
