"""One sweep of a night: run in a child, and found again after a crash."""

import contextlib
import os
import re
from datetime import timedelta
from pathlib import Path

from orchestrator.api.child import Ending, run_child, set_options
from orchestrator.bisection.confirmation import confirm
from orchestrator.history.reading import read_history
from orchestrator.model.errors import NO_CASE_FITS, ExitCode, UsageError
from orchestrator.model.formatting import plural
from orchestrator.model.labels import CONFIRMS, NIGHTLY
from orchestrator.nightly import clock, launch
from orchestrator.nightly.file import Entry
from orchestrator.nightly.judging import judge, record_changes
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night, SweepResult
from orchestrator.nightly.optional import OptionalCases
from orchestrator.spec.loading import Plan
from orchestrator.store.runs import Selection
from orchestrator.store.stored_run import StoredRun

_OUT_OF_TIME = "The night ran out of time."
_MESSAGE_CHARS = 2000
_POLL_S = 1
_PROGRESS = re.compile(r"Running on |Run r\d|Node |Skipping |\d+%, ")


class Sweep:
    def __init__(self, nightly: Nightly, night: Night, entry: Entry, result: SweepResult) -> None:
        self._nightly = nightly
        self._night = night
        self._entry = entry
        self._result = result
        self._optional = OptionalCases([*entry.optional, *nightly.file.optional])

    def advance(self, names_taken: list[str]) -> None:
        """Runs whatever is missing, and records how the sweep stands."""
        try:
            plan = launch.plan_entry(self._nightly, self._entry, names_taken)
        except UsageError as error:
            self._refuse(str(error), is_optional=self._entry.may_be_broken)
            return
        result, ending = self._result, None
        result.name = plan.name
        with contextlib.suppress(clock.OutOfTime), clock.until(self._night.deadline):
            ending = self._run(plan)
        run = self._find_run()
        if run and run.state() == "finished":
            judge(result, run, self._optional)
            self._look_for_changes(run, plan)
        elif ending and ending.run_id and not run:  # Its driver was a Ray job, on the head.
            reason = f"Its run {ending.run_id} is in a store that this machine does not see."
            self._refuse(f"{reason} Use S3, or run `sweep nightly` on the head.", is_optional=False)
        elif ending and not run and ending.exit_code == ExitCode.USAGE:
            reason = _reason(ending)
            is_excused = NO_CASE_FITS in reason and self._optional.include_all(plan.cases)
            self._refuse(reason, is_optional=is_excused or self._entry.may_be_broken)
        else:
            result.state, result.message = "unfinished", _OUT_OF_TIME
            if run:
                result.tally = run.read_record().tally
            if run and run.is_cancelled():
                result.message = "Its run was cancelled."
            elif ending:
                result.message = _reason(ending)

    def _refuse(self, reason: str, *, is_optional: bool) -> None:
        self._result.state = "skipped" if is_optional else "broken"
        self._result.message = reason[:_MESSAGE_CHARS]

    def _run(self, plan: Plan) -> Ending | None:
        nightly, night, run = self._nightly, self._night, self._run_at_rest()
        if run and run.state() != "interrupted":
            return None
        # A budget of its own, since it may outlive this process.
        seconds_left = max((night.deadline - clock.now()).total_seconds(), 0)
        options = [f"--store={nightly.store_location}", f"--time-budget={seconds_left:.1f}"]
        options += [f"--address={nightly.address}"] if nightly.address else []
        env = launch.environment_of(nightly, night)
        if run:
            return run_child("resume", run.run_id, options, env=env, echo=nightly.say)
        options += _label_options(night.labels | launch.own_labels(night))
        options += [f"--tag={tag}" for tag in self._entry.tags]
        options += set_options(launch.overrides_of(nightly, night, self._entry, plan))
        return run_child("submit", str(plan.path), options, env=env, echo=nightly.say)

    def _run_at_rest(self) -> StoredRun | None:
        """Waits for the child of a killed scheduler, also if it has yet to make its run."""
        marks = _label_options(launch.own_labels(self._night))
        marks.append(f"--store={self._nightly.store_location}")
        is_first_look = True
        while True:
            is_alive, run = _is_any_process_given(marks), self._find_run()
            if not is_alive and not (run and run.is_running()):
                return run
            if is_first_look:
                self._nightly.say("Waiting for a run of this night that another process began.")
                is_first_look = False
            clock.sleep(_POLL_S)

    def _find_run(self) -> StoredRun | None:
        since = (self._night.started_at - timedelta(days=1)).date()
        wanted = Selection(self._result.name, since, labels=launch.own_labels(self._night))
        listed = self._nightly.store.select(wanted)
        run = next((run for run, record in listed if CONFIRMS not in record.labels), None)
        self._result.run_id = run.run_id if run else None
        return run

    def _look_for_changes(self, run: StoredRun, plan: Plan) -> None:
        """The run's numbers stand whatever goes wrong here."""
        nightly, night, result = self._nightly, self._night, self._result
        selection = Selection(plan.name, labels={NIGHTLY: night.nightly})
        try:
            history = read_history(nightly.store, selection)
        except Exception as error:
            result.state = "unfinished"
            result.message = f"Its history could not be searched for changes: {error}"
            return
        if lasting := history.lasting_regressions(run.run_id):
            result.notes.append(
                f"Still slow: {plural(len(lasting), 'regression')} of recent nights."
            )
        if (findings := history.findings_on(run.run_id)) is None:
            return
        try:
            with clock.until(night.deadline):
                result.notes += confirm(
                    nightly.store,
                    run,
                    findings.changes,
                    spec_path=plan.path,
                    overrides=launch.overrides_of(nightly, night, self._entry, plan),
                    address=nightly.address,
                    env=launch.environment_of(nightly, night),
                    echo=nightly.say,
                )
            findings = read_history(nightly.store, selection).findings_on(run.run_id) or findings
        except clock.OutOfTime:
            result.notes.append("No time was left for a paired rerun.")
        except Exception as error:
            result.notes.append(f"The paired rerun failed: {error}")
        record_changes(result, findings)


def _label_options(labels: dict[str, str]) -> list[str]:
    return [f"--label={key}={value}" for key, value in labels.items()]


def _reason(ending: Ending) -> str:
    """A child's error is what follows its last line of progress."""
    if ending.exit_code < 0:
        return f"Its driver was killed by signal {-ending.exit_code}."
    lines = ending.last_lines.partition("\nThe rows so far are saved.")[0].splitlines()
    start = max((at + 1 for at, line in enumerate(lines[:-1]) if _PROGRESS.match(line)), default=0)
    return "\n".join(lines[start:])[-_MESSAGE_CHARS:]


def _is_any_process_given(arguments: list[str]) -> bool:
    wanted = set(map(os.fsencode, arguments))
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if wanted <= set(path.read_bytes().split(b"\0")):
                return True
    return False
