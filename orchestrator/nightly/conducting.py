"""Carrying a night out, from wherever it stands to its digest."""

import contextlib
from pathlib import PurePosixPath

from orchestrator.model.errors import SweepError
from orchestrator.model.formatting import plural
from orchestrator.nightly import clock, webhook
from orchestrator.nightly.digest import render_digest, standing
from orchestrator.nightly.labels import settle_labels
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night, Outcome, SweepResult
from orchestrator.nightly.retention import remove_expired_runs
from orchestrator.nightly.sweeping import Sweep

_PASSES = 2  # A sweep that meets a fault gets another try after the others.


def carry_out(nightly: Nightly, night: Night) -> None:
    """The caller holds the nightly's lock."""
    if night.outcome != "missed":
        verb = "Resuming" if night.sweeps else "Starting"
        nightly.say(f"{verb} night {night.night_id} of {night.nightly}.")
        night.outcome = night.finished_at = None
        night.sweeps = _results_so_far(nightly, night)
        nightly.nights.write(night)
        for _ in range(_PASSES):
            _run_sweeps(nightly, night)
        night.outcome = outcome_of(night.sweeps)
        _apply_retention(nightly, night)
    night.finished_at = clock.now()
    if nightly.file.webhook and not night.posted_at:
        night.post_error = webhook.NOT_YET
    nightly.nights.write_digest(night.night_id, render_digest(nightly, night))
    nightly.nights.write(night)
    webhook.post_if_owed(nightly, night)


def outcome_of(sweeps: list[SweepResult]) -> Outcome:
    states = {sweep.state for sweep in sweeps}
    if states & {"waiting", "unfinished"}:
        return "unfinished"
    if any(sweep.regressions for sweep in sweeps):
        return "regressed"
    if not any(sweep.tally.ok or sweep.tally.failed for sweep in sweeps):
        return "empty"
    if states & {"failed", "broken"}:
        return "failed"
    return "suspected" if any(sweep.suspected for sweep in sweeps) else "passed"


def _results_so_far(nightly: Nightly, night: Night) -> list[SweepResult]:
    """One for each sweep of the file, which may have been edited since the night began."""
    if nightly.has_sweeps_of(night):
        return night.sweeps
    specs = [entry.spec for entry in nightly.file.sweeps]
    return [SweepResult(spec=spec, name=PurePosixPath(spec).stem) for spec in specs]


def _run_sweeps(nightly: Nightly, night: Night) -> None:
    owed = [
        at for at, result in enumerate(night.sweeps) if result.state in ("waiting", "unfinished")
    ]
    if not owed:
        return
    try:
        with contextlib.suppress(clock.OutOfTime), clock.until(night.deadline):
            settle_labels(nightly, night)
    except SweepError as error:
        for at in owed:
            night.sweeps[at].state, night.sweeps[at].message = "unfinished", str(error)
        return
    nightly.nights.write(night)
    for at in owed:
        entry, result = nightly.file.sweeps[at], night.sweeps[at]
        nightly.say(f"\nSweep {at + 1} of {len(night.sweeps)}: {entry.spec}")
        earlier = night.sweeps[:at]
        taken = [each.name for each in earlier if each.run_id or each.state == "unfinished"]
        try:
            Sweep(nightly, night, entry, result).advance(taken)
        except (SweepError, OSError) as error:
            result.state, result.message = "unfinished", str(error)
        nightly.say(f"{result.name}: {standing(result)}. {result.message}".rstrip())
        nightly.nights.write(night)


def _apply_retention(nightly: Nightly, night: Night) -> None:
    try:
        if removed := remove_expired_runs(nightly):
            night.note(f"Removed {plural(removed, 'run')} of old nights, as keep_nights asks.")
    except (SweepError, OSError) as error:
        night.note(f"Old runs could not be removed: {error}")
