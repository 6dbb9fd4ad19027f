"""Reads a sweep's history from a store."""

from orchestrator.history.findings import gather_findings
from orchestrator.history.model import History
from orchestrator.history.reruns import with_standings
from orchestrator.history.series import implied_params, read_series
from orchestrator.model.errors import UsageError
from orchestrator.model.formatting import plural
from orchestrator.model.labels import NIGHTLY, is_paired_check
from orchestrator.store.runs import Selection, Store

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
    nightlies = [record.labels.get(NIGHTLY, "") for _, record in candidates]
    if nightly is None:
        nightly = next(filter(None, reversed(nightlies)), "")
    # Two nightly files may measure two branches, and a daytime run may have a patched torch.
    regular = [each for each, its in zip(candidates, nightlies, strict=True) if its == nightly]
    finished = [each for each in regular if each.record.finished_at]
    implied = implied_params(finished)
    runs, series = read_series(finished, implied)
    records = {record.run_id: record for _, record in finished}
    findings = [
        with_standings(each, listed, implied) for each in gather_findings(runs, series, records)
    ]
    left_out = {
        "not nightly": nightlies.count("") if nightly else 0,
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
    if others := sorted(set(nightlies) - {nightly, ""}):
        whose = f"of the nightly file `{nightly}`" if nightly else "that no night made"
        notes.append(
            f"These are the runs {whose}. For others, give the label {NIGHTLY}={others[0]}."
        )
    whole = History(selection.name, runs, series, findings, notes, nightly, others)
    return whole.between(selection.since, selection.until)
