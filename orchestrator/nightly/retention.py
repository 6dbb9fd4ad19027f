"""Removing the runs of old nights. Nights are counted, so that a wrong clock removes nothing."""

import contextlib

from orchestrator.model.errors import UsageError
from orchestrator.model.labels import CONFIRMS, NIGHT, NIGHTLY
from orchestrator.nightly.nightly import Nightly
from orchestrator.store.runs import Listed


def expired_runs(nightly: Nightly) -> list[Listed]:
    """Only nights that measured something count, so that a broken month removes nothing."""
    keep = nightly.file.keep_nights
    if keep is None:
        return []
    listed, known = nightly.store.select(), set(nightly.nights.ids())
    own = [
        record
        for _, record in listed
        if record.labels.get(NIGHTLY) == nightly.file.name and record.labels.get(NIGHT) in known
    ]
    kept = sorted({record.labels[NIGHT] for record in own if record.tally.ok})[-keep:]
    if len(kept) < keep:
        return []
    old = {record.run_id for record in own if record.labels[NIGHT] < kept[0]}
    # A paired rerun goes with the run that it checks, whose id ends its label.
    return [
        Listed(run, record)
        for run, record in listed
        if {run.run_id, record.labels.get(CONFIRMS, "").rpartition(":")[2]} & old
        and not run.is_running()
    ]


def remove_expired_runs(nightly: Nightly) -> int:
    removed = 0
    for run, _ in reversed(expired_runs(nightly)):  # A rerun before the run that leads to it.
        with contextlib.suppress(UsageError):  # Someone has just resumed it.
            run.remove()
            removed += 1
    return removed
