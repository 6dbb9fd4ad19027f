"""Reads a sweep's history from a store."""

from collections.abc import Iterator, Sequence

from orchestrator.errors import UsageError
from orchestrator.formatting import plural
from orchestrator.history.findings import gather_findings
from orchestrator.history.model import NIGHT, History, is_paired_check
from orchestrator.history.reruns import with_standings
from orchestrator.history.series import implied_params, read_series
from orchestrator.store.runs import Listed, Selection, Store

_FEWEST_RUNS = 4


def read_history(store: Store, selection: Selection) -> History:
    """Of the sweep that the selection names. It is empty if no run matches.

    Changes are sought in the runs of all days, so that every view of a night agrees.
    """
    if selection.name is None:
        raise UsageError("A history needs the name of a sweep.")
    listed = store.select(Selection(selection.name))  # A rerun has labels of its own.
    candidates = [
        each
        for each in listed
        if selection.admits(each.record) and not is_paired_check(each.record.labels)
    ]
    regular = list(_without_one_offs(candidates))
    finished = [each for each in regular if each.record.finished_at]
    implied = implied_params(finished)
    runs, series = read_series(finished, implied)
    records = {record.run_id: record for _, record in finished}
    findings = [
        with_standings(each, listed, implied) for each in gather_findings(runs, series, records)
    ]
    left_out = {
        "not nightly": len(candidates) - len(regular),
        "not finished": len(regular) - len(finished),
        "unreadable": len(finished) - len(runs),
    }
    notes = [
        f"Left out as {reason}: {plural(count, 'run')}."
        for reason, count in left_out.items()
        if count
    ]
    if 0 < len(runs) < _FEWEST_RUNS and not findings:
        notes.append(f"It takes about {_FEWEST_RUNS} runs to tell a change from noise.")
    whole = History(selection.name, runs, series, findings, notes)
    return whole.between(selection.since, selection.until)


def _without_one_offs(listed: Sequence[Listed]) -> Iterator[Listed]:
    """Once a sweep runs nightly, its other runs are experiments, such as with a patched torch."""
    is_scheduled = False
    for each in listed:
        is_nightly = NIGHT in each.record.labels
        is_scheduled |= is_nightly
        if is_nightly or not is_scheduled:
            yield each
