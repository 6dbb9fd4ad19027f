"""Reduces stored runs to series: one time for each case, kind of hardware, arm and run."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from orchestrator.analysis.features import read_layout
from orchestrator.analysis.grouped import Grouped
from orchestrator.analysis.steady import STEADY_COLUMNS, steady_times, with_steady_times
from orchestrator.history.model import Run, Series
from orchestrator.model.build import INSTALLATION_COLUMNS, Installation
from orchestrator.model.case import canonical_json
from orchestrator.model.comparison import ObservedCase
from orchestrator.model.errors import SweepError
from orchestrator.store.dataset import read_columns
from orchestrator.store.filters import rows_with
from orchestrator.store.runs import Listed
from orchestrator.store.stored_run import StoredRun

_KEY = ["case_id", "hardware", "arm"]
_CASE = ["benchmark", "params", "device", "threads", "inputs"]
_COLUMNS = ["case_id", *STEADY_COLUMNS, *INSTALLATION_COLUMNS, "status", "median_s"]
_logger = logging.getLogger(__name__)


class _Times(NamedTuple):
    keys: pa.Array
    medians: NDArray[np.float64]
    steadies: NDArray[np.float64]
    rows: NDArray[np.intp]  # a row of the dataset for each


def implied_params(listed: Sequence[Listed]) -> dict[str, Any]:
    """What any run's spec has said, so a spec need not say it for ever. The latest wins."""
    return {
        name: value
        for _, record in listed
        for name, value in record.spec.get("implied", {}).items()
    }


def read_series(
    listed: Sequence[Listed], implied: Mapping[str, Any]
) -> tuple[list[Run], list[Series]]:
    """A run that cannot be read is left out, with a warning."""
    catalogue = _Catalogue(implied)
    runs, columns = [], []
    for stored, record in reversed(listed):  # A series is named by its latest case.
        try:
            trials = with_steady_times(read_columns(stored, _COLUMNS))
            times = _case_times(trials)
            columns.append((catalogue.locate(stored, times), (times.medians, times.steadies)))
        except SweepError as error:
            _logger.warning("%s", error)
            continue
        builds = installations_by_place(trials)
        runs.append(Run(record.run_id, record.created_at, record.labels, record.revision, builds))
    seconds = np.full((len(catalogue.entries), 2, len(runs)), np.nan)
    for index, (positions, values) in enumerate(reversed(columns)):
        seconds[positions, :, index] = np.transpose(values)
    series = [Series(*entry, *both) for entry, both in zip(catalogue.entries, seconds, strict=True)]
    return runs[::-1], series


class _Catalogue:
    """The series met so far. Only a case that is new to it costs any work in Python."""

    def __init__(self, implied: Mapping[str, Any]) -> None:
        self.entries: list[tuple[ObservedCase, str, str]] = []
        self._implied = implied
        self._by_identity: dict[tuple[Any, ...], int] = {}
        self._keys = pa.array([], pa.string())
        self._positions: list[int] = []

    def locate(self, run: StoredRun, times: _Times) -> NDArray[np.intp]:
        known = pc.index_in(times.keys, self._keys)
        if known.null_count:
            is_new = known.is_null().to_numpy(zero_copy_only=False)
            rows = read_columns(run, [*_KEY, *_CASE]).take(times.rows[is_new]).to_pylist()
            self._add(rows, {self._positions[each] for each in known.drop_null().to_pylist()})
            self._keys = pa.concat_arrays([self._keys, times.keys.filter(is_new)])
            known = pc.index_in(times.keys, self._keys)
        positions: NDArray[np.intp] = np.array(self._positions, np.intp)[known.to_numpy()]
        return positions

    def _add(self, rows: Sequence[dict[str, Any]], taken: set[int]) -> None:
        cases = [_case(row) for row in rows]
        stated = {_identity(row, case.params) for row, case in zip(rows, cases, strict=True)}
        for row, case in zip(rows, cases, strict=True):
            identity = _identity(row, {**self._implied, **case.params})
            # A run may have a case both with and without the param, and then they are two.
            if identity in stated or self._by_identity.get(identity) in taken:
                identity = _identity(row, case.params)
            position = self._by_identity.setdefault(identity, len(self.entries))
            if position == len(self.entries):
                self.entries.append((case, row["hardware"], row["arm"]))
            self._positions.append(position)
            taken.add(position)


def _case(row: Mapping[str, Any]) -> ObservedCase:
    params = json.loads(row["params"])
    layout = read_layout(params, row["inputs"])
    return ObservedCase(row["case_id"], params, row["device"], row["threads"], layout)


def _identity(row: Mapping[str, Any], params: Mapping[str, Any]) -> tuple[Any, ...]:
    rest = (row[name] for name in ("benchmark", "device", "threads", "hardware", "arm"))
    return canonical_json(params), *rest


def _case_times(trials: pa.Table) -> _Times:
    """Of the cases whose every round was timed: the rounds before a failure are not a result."""
    keys = pc.binary_join_element_wise(*trials.select(_KEY).columns, "\0", null_handling="replace")
    encoded = keys.combine_chunks().dictionary_encode()
    group = encoded.indices.to_numpy()
    seconds = trials["median_s"].to_numpy()
    is_ok = pc.and_(pc.equal(trials["status"], "ok"), trials["hardware"].is_valid()).to_numpy()
    counts = np.bincount(group)
    is_whole = np.bincount(group, is_ok & (seconds > 0)) == counts
    rows = Grouped.rows(group)
    medians = rows.of(seconds).median()[is_whole]
    steadies = steady_times(rows, trials["steady_s"].to_numpy(), trials["quiet_share"].to_numpy())
    first_rows = rows.first_row()[is_whole]
    return _Times(encoded.dictionary.filter(is_whole), medians, steadies[is_whole], first_rows)


def installations_by_place(trials: pa.Table) -> dict[tuple[str, str], list[Installation]]:
    """Returns what the timed trials ran, by hardware and arm."""
    timed = rows_with(trials, status="ok")
    distinct = timed.group_by(["hardware", "arm", *INSTALLATION_COLUMNS], use_threads=False)
    found: dict[tuple[str, str], list[Installation]] = {}
    for row in sorted(distinct.aggregate([]).to_pylist(), key=str):
        found.setdefault((row["hardware"], row["arm"]), []).append(Installation.of(row))
    return found
