"""Reads a sweep's history from a store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.errors import UsageError
from orchestrator.formatting import plural
from orchestrator.history.model import BISECT, CONFIRMS, NIGHT, History
from orchestrator.history.nights import find_nights
from orchestrator.history.reruns import with_standings
from orchestrator.history.series import implied_params, read_series
from orchestrator.store.runs import Listed, Selection, Store


def read_history(store: Store, selection: Selection) -> History:
    """Of the sweep that the selection names. It is empty if no run matches."""
    if selection.name is None:
        raise UsageError("A history needs the name of a sweep.")
    # A rerun comes later than the run that it checks, and has labels of its own.
    listed = store.select(replace(selection, until=None, labels={}))
    candidates = [
        each
        for each in listed
        if selection.admits_id(each.record.run_id)
        and selection.admits(each.record)
        and not {CONFIRMS, BISECT} & each.record.labels.keys()
    ]
    regular = list(_without_one_offs(candidates))
    finished = [each for each in regular if each.record.finished_at]
    implied = implied_params(finished)
    runs, series = read_series(finished, implied)
    records = {record.run_id: record for _, record in finished}
    nights = [
        with_standings(night, listed, implied) for night in find_nights(runs, series, records)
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
    return History(selection.name, runs, series, nights, notes)


def _without_one_offs(listed: Sequence[Listed]) -> Iterator[Listed]:
    """Once a sweep runs nightly, its other runs are experiments, such as with a patched torch."""
    is_scheduled = False
    for each in listed:
        is_nightly = NIGHT in each.record.labels
        is_scheduled |= is_nightly
        if is_nightly or not is_scheduled:
            yield each
