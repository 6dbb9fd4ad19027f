"""Reads a sweep's history from a store."""

from collections.abc import Sequence

from orchestrator.errors import UsageError
from orchestrator.formatting import plural
from orchestrator.history.findings import gather_findings
from orchestrator.history.model import NIGHTLY, History, is_paired_check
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
    labels = dict(selection.labels)
    nightly = labels.pop(NIGHTLY, None)
    candidates = [
        each
        for each in listed
        if labels.items() <= each.record.labels.items() and not is_paired_check(each.record.labels)
    ]
    by_nightly = _by_nightly(candidates)
    nightly = nightly or max(
        by_nightly, key=lambda n: by_nightly[n][-1].record.created_at, default=""
    )
    regular = by_nightly.get(nightly, [])
    finished = [each for each in regular if each.record.finished_at]
    implied = implied_params(finished)
    runs, series = read_series(finished, implied)
    records = {record.run_id: record for _, record in finished}
    findings = [
        with_standings(each, listed, implied) for each in gather_findings(runs, series, records)
    ]
    left_out = {
        "not nightly": len(candidates) - sum(map(len, by_nightly.values())),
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
    if others := sorted(by_nightly.keys() - {nightly, ""}):
        notes.append(
            f"These are the runs of the nightly file `{nightly}`. "
            f"The label {NIGHTLY}={others[0]} chooses another's."
        )
    whole = History(selection.name, runs, series, findings, notes, nightly, others)
    return whole.between(selection.since, selection.until)


def _by_nightly(listed: Sequence[Listed]) -> dict[str, list[Listed]]:
    """Two nightly files may measure two branches, so each has a history of its own.

    The runs before a sweep's first night lead up to it. Later ones that no night made are
    experiments, such as with a patched torch. A sweep with no night has all its runs under "".
    """
    nightlies = [record.labels.get(NIGHTLY, "") for _, record in listed]
    first = next(filter(None, nightlies), "")
    groups: dict[str, list[Listed]] = {}
    is_scheduled = False
    for each, nightly in zip(listed, nightlies, strict=True):
        is_scheduled |= bool(nightly)
        if nightly or not is_scheduled:
            groups.setdefault(nightly or first, []).append(each)
    return groups
