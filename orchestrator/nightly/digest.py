"""A night in Markdown, with what needs attention first."""

from collections.abc import Iterator

from orchestrator.model.formatting import format_duration, plural
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import GRACE, Failure, Night, SweepResult
from orchestrator.nightly.schedule import Schedule
from orchestrator.reports.markdown_text import TEXT_LIMIT, code, escape
from orchestrator.reports.wording import one_line

_FAILURES_SHOWN = 5
_MESSAGE_LINES = 12
_NOTE_CHARS = 1200


def render_digest(nightly: Nightly, night: Night) -> str:
    schedule = Schedule(night.schedule, night.timezone)
    blocks = [
        f"# {escape(night.nightly)}, {schedule.format(night.due_at)}: {night.outcome}",
        summary(night),
        "\n".join(f"- {fact}" for fact in _facts(nightly, night, schedule)),
    ]
    for sweep in sorted(night.sweeps, key=_urgency):
        blocks += _sweep_blocks(nightly, sweep)
    if any(sweep.tally.ok for sweep in night.sweeps):
        labels = ["--label", f"night={night.night_id}", "--label", f"nightly={night.nightly}"]
        command = nightly.command("download", *labels, "-o", f"{night.night_id}.parquet")
        blocks += ["## Data", code(command)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def summary(night: Night) -> str:
    if night.outcome == "missed":
        return "This night did not run: no scheduler was there in time."
    sweeps = night.sweeps
    states = [sweep.state for sweep in sweeps]
    measured = sum(sweep.tally.ok for sweep in sweeps)
    counts = {
        "regression": sum(sweep.regressions for sweep in sweeps),
        "suspected slowdown": sum(sweep.suspected for sweep in sweeps),
        "failed case": sum(sweep.tally.failed for sweep in sweeps),
        "required skip": sum(sweep.required_skips for sweep in sweeps),
        "broken sweep": states.count("broken"),
        "unfinished sweep": states.count("unfinished"),
        "missed night": night.missed.count if night.missed else 0,
    }
    troubles = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    done = f"Measured {plural(measured, 'case')}." if measured else "Nothing was measured."
    return f"{troubles}. {done}" if troubles else done


def _facts(nightly: Nightly, night: Night, schedule: Schedule) -> Iterator[str]:
    if night.outcome != "missed" and night.finished_at:
        late = night.started_at - night.due_at
        began = f"began {format_duration(late.total_seconds())} late and " if late > GRACE else ""
        took = max((night.finished_at - night.started_at).total_seconds(), 0)
        yield f"Night {code(night.night_id)} {began}took {format_duration(took)}."
    if night.labels:
        yield "Labels: " + ", ".join(code(f"{key}={value}") for key, value in night.labels.items())
    if missed := night.missed:
        times = " to ".join(dict.fromkeys(map(schedule.format, (missed.first, missed.last))))
        yield f"**Missed before this one: {plural(missed.count, 'night')}**, due {times}."
    yield from (escape(note, _NOTE_CHARS) for note in night.notes)
    yield f"The next night is due at {schedule.format(night.next_due_at)}."
    if nightly.file.dashboard:
        yield f"Dashboard: {nightly.file.dashboard}"


def _urgency(sweep: SweepResult) -> tuple[bool, ...]:
    is_fine = sweep.state in ("passed", "skipped")
    return not sweep.regressions, is_fine, not sweep.suspected, sweep.state == "skipped"


def standing(sweep: SweepResult) -> str:
    """Ranked as a night's outcome is."""
    if sweep.regressions and sweep.state in ("passed", "failed"):
        return "regressed"
    return "suspected" if sweep.suspected and sweep.state == "passed" else sweep.state


def _sweep_blocks(nightly: Nightly, sweep: SweepResult) -> list[str]:
    shown = sweep.failures[:_FAILURES_SHOWN]
    failures = [f"- {_failure(failure)}" for failure in shown]
    if (rest := sweep.tally.failed + sweep.required_skips - len(shown)) > 0 and shown:
        failures.append(f"- And {rest:,} more.")
    lines = sweep.message.strip().splitlines()[-_MESSAGE_LINES:]
    return [
        f"## {escape(sweep.name)}: {standing(sweep)}",
        _tally(sweep),
        "\n".join(f"    {one_line(line, TEXT_LIMIT)}" for line in lines),  # Indented, so code.
        "\n".join(failures),
        sweep.changes_markdown.strip(),
        *(f"> **Note:** {escape(note, _NOTE_CHARS)}" for note in sweep.notes),
        "\n".join(f"- {code(nightly.command(*words))}" for words in _next_steps(nightly, sweep)),
    ]


def _tally(sweep: SweepResult) -> str:
    if not sweep.run_id:
        return ""
    tally = sweep.tally
    is_judged = sweep.state != "unfinished"
    counts = {
        "ok": tally.ok,
        "failed": tally.failed,
        "skipped though required": sweep.required_skips,
        "skipped as optional" if is_judged else "skipped": tally.skipped - sweep.required_skips,
        "unfinished": tally.unfinished,
    }
    cases = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count > 0)
    return f"Run {code(sweep.run_id)}: {cases}."


def _failure(failure: Failure) -> str:
    case = code(one_line(f"{failure.case_id} {failure.case}", TEXT_LIMIT))
    place = f" on {escape(failure.hardware)}" if failure.hardware else ""
    reason = one_line(failure.message.partition("\n")[0], TEXT_LIMIT)
    return f"**{failure.status}** {case}{place}" + (f": {code(reason)}" if reason else "")


def _next_steps(nightly: Nightly, sweep: SweepResult) -> Iterator[list[str]]:
    if not sweep.run_id:
        return
    if sweep.state == "unfinished":
        yield ["resume", sweep.run_id, *(["--address", nightly.address] if nightly.address else [])]
    if sweep.tally.failed:
        yield ["logs", sweep.run_id]
    if sweep.required_skips:
        yield ["show", sweep.run_id]
    if sweep.changes_markdown:
        yield ["history", sweep.name, "--label", f"nightly={nightly.file.name}"]
