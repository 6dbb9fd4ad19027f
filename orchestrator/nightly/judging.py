"""How a finished run stands: its failures, its skips, and the changes found on it."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.history.model import Findings, Standing
from orchestrator.model.comparison import Verdict
from orchestrator.model.row import FAILURES
from orchestrator.nightly.nights import Failure, SweepResult
from orchestrator.nightly.optional import OptionalCases
from orchestrator.reports.history import render_markdown
from orchestrator.results.reading import read_summary
from orchestrator.store.stored_run import StoredRun

_FAILURES_KEPT = 20
_MESSAGE_CHARS = 1000


def judge(result: SweepResult, run: StoredRun, optional: OptionalCases) -> None:
    result.tally = tally = run.read_record().tally
    failures = list(_failures(run, optional)) if tally.failed or tally.skipped else []
    failures.sort(key=lambda failure: failure.status == "skipped")
    result.failures = failures[:_FAILURES_KEPT]
    result.required_skips = sum(failure.status == "skipped" for failure in failures)
    result.notes = [
        f"The optional condition {text} cannot be applied to a skipped case: {why}."
        for text, why in optional.doubts.items()
    ]
    result.state = "failed" if failures else "passed" if tally.ok else "skipped"
    result.message = "Every case was skipped." if result.state == "skipped" else ""


def record_changes(result: SweepResult, findings: Findings) -> None:
    counts = Counter((change.direction, change.standing) for change in findings.changes)
    result.regressions = counts[Verdict.SLOWER, Standing.CONFIRMED]
    result.suspected = counts[Verdict.SLOWER, Standing.SUSPECTED]
    result.improvements = (
        counts[Verdict.FASTER, Standing.SUSPECTED] + counts[Verdict.FASTER, Standing.CONFIRMED]
    )
    result.changes_markdown = render_markdown(findings)


def _failures(run: StoredRun, optional: OptionalCases) -> Iterator[Failure]:
    cases = {case.case_id: case for case in run.read_cases()}
    rows = read_summary(run).select(["case_id", "hardware", "status", "message"]).to_pylist()
    rows.sort(key=lambda row: row["status"] in FAILURES)
    # Of a case's arms the last counts, which is a failed one if there is any.
    worst = {(row["case_id"], row["hardware"]): row for row in rows if row["status"] != "ok"}
    for (case_id, hardware), row in worst.items():
        if row["status"] in FAILURES or not optional.include(cases[case_id], hardware):
            yield Failure(
                case_id=case_id,
                case=str(cases[case_id]),
                hardware=hardware,
                status=row["status"],
                message=(row["message"] or "").strip()[:_MESSAGE_CHARS],
            )
