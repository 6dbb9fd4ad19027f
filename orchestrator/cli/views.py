"""Prints a run's results on a terminal."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.cli.output import Terminal, plain, print_table, status_text
from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.commands import command_line
from orchestrator.model.formatting import (
    brief_params,
    first_line,
    format_bytes,
    format_counts,
    format_rate,
    format_seconds,
    plural,
)
from orchestrator.model.row import FAILURES
from orchestrator.reports.summary import describe_disturbance, with_shown_times
from orchestrator.results.reading import read_summary
from orchestrator.store.dataset import read_columns
from orchestrator.store.filters import rows_with
from orchestrator.store.stored_run import StoredRun

Summary = dict[str, Any]
SHORT_ID = 8  # Any unique prefix names a case.
_FIGURES = ("thr", "steady", "spread", "median", "wall", "device", "rate", "extra")
_IN_FINAL_SUMMARY = 6
_MOST_REASONS = 3


def print_cases(console: Terminal, cases: Sequence[Summary]) -> None:
    """Prints a table for each kind of hardware, since their times do not compare."""
    for hardware in dict.fromkeys(case["hardware"] for case in cases):
        console.say(hardware or "Not run", "bold underline")
        rows = (_cells(case) for case in cases if case["hardware"] == hardware)
        headers = ["case", "params", "arm", *_FIGURES, "notes"]
        print_table(console, headers, rows, right=_FIGURES, wrapping={"params", "rate", "notes"})
    _print_messages(console, cases)


def print_disturbance(console: Terminal, cases: pa.Table) -> None:
    if line := describe_disturbance(cases):
        console.say(line, "dim")


def print_messages(console: Terminal, run: StoredRun) -> None:
    """Is for a comparison, whose table names flags and gives no reasons."""
    rows = rows_with(read_columns(run, ["case_id", "status", "message"]), status="ok")
    _print_messages(console, rows.filter(rows["message"].is_valid()).to_pylist())


def _print_messages(console: Terminal, cases: Sequence[Summary]) -> None:
    """Says why cases that were timed have a flag, and what was left unchecked in them."""
    reasons = {
        case["message"]: case for case in cases if case["status"] == "ok" and case["message"]
    }
    for message, case in list(reasons.items())[:_MOST_REASONS]:
        console.say(f"{case['case_id'][:SHORT_ID]}: {first_line(message)}", "yellow")
    if len(reasons) > _MOST_REASONS:
        more = plural(len(reasons) - _MOST_REASONS, "other message")
        console.say(f"... and {more}, in the `message` column", "yellow")


def _cells(case: Summary) -> list[Any]:
    is_ok = case["status"] == "ok"
    notes = ["outputs differ"] * (case["outputs"] == "differ") + case["flags"]
    notes += ["unchecked"] * ("unchecked: " in (case["message"] or ""))
    return [
        case["case_id"][:SHORT_ID],
        brief_params(json.loads(case["params"])),
        _arm(case),
        str(case["threads"]) if case["device"] == "cpu" else case["device"],
        format_seconds(case["steady_s"]) if case["steady_s"] else "",
        "" if (spread := case["shown_spread"]) is None else f"{spread:.1%}",
        format_seconds(case["median_s"]) if is_ok else status_text(case["status"]),
        format_seconds(case["wall_s"]) if is_ok and case["timer"] == "device" else "",
        format_seconds(case["device_s"]) if case["device_s"] and case["timer"] == "wall" else "",
        ", ".join(format_rate(*rate) for rate in (case["rates"] or {}).items()),
        format_bytes(case["extra_memory_bytes"]) if case["extra_memory_bytes"] else "",
        " ".join(notes) if is_ok else first_line(case["message"])[:200],
    ]


def _arm(case: Summary) -> str:
    """Returns the arm's name, and any of the case's params that the arm replaced."""
    params, own = json.loads(case["params"]), json.loads(case["arm_params"] or "{}")
    replaced = brief_params({name: value for name, value in own.items() if name in params})
    name = "" if case["arm"] == DEFAULT_ARM else case["arm"]
    return f"{name} ({replaced})" if replaced else name


def print_results(console: Terminal, run: StoredRun) -> None:
    """Prints a summary that fits on one screen, however large the run."""
    cases = with_shown_times(read_summary(run))
    timed = rows_with(cases, status="ok")
    if len(timed) > _IN_FINAL_SUMMARY:
        _print_ranges(console, timed)
        _print_messages(console, timed.filter(timed["message"].is_valid()).to_pylist())
    else:
        print_cases(console, timed.to_pylist(maps_as_pydicts="strict"))
    print_disturbance(console, cases)
    _print_reasons(console, rows_with(cases, status=FAILURES))
    _print_reasons(console, rows_with(cases, status="skipped"))


def print_next_steps(
    console: Terminal, run: StoredRun, store: str, worst_case: str | None = None
) -> None:
    record, run_id = run.read_record(), run.run_id
    counts = f"{record.tally} ({plural(record.tally.trials, 'trial')})"
    console.say(f"Run {run_id} took {record.took}: {counts}", "bold")
    commands = [
        ["compare", run_id, "-o", "report.html"] if record.spec["arms"] else ["show", run_id]
    ]
    if worst_case:
        commands.append(["explain", run_id, worst_case])
    commands.append(["download", run_id, "-o", "results.parquet"])
    if record.tally.failed:
        failed = rows_with(read_columns(run, ["case_id", "status"]), status=FAILURES)
        repro = [] if record.spec["arms"] else [["repro", run_id, failed["case_id"][0].as_py()]]
        commands = [["logs", run_id], *repro, *commands]
    console.print("Next:")
    for words in commands:
        console.say(f"  {command_line(store, *words)}")


def _print_ranges(console: Terminal, timed: pa.Table) -> None:
    keys, times = ["hardware", "threads"], [("shown_s", "min"), ("shown_s", "max")]
    figures = [("case_id", "count_distinct"), *times, ("shown_spread", "approximate_median")]
    groups = timed.group_by(keys, use_threads=False).aggregate(figures)
    rows = [
        [
            group["hardware"],
            str(group["threads"]),
            f"{group['case_id_count_distinct']:,}",
            format_seconds(group["shown_s_min"]),
            format_seconds(group["shown_s_max"]),
            "" if (spread := group["shown_spread_approximate_median"]) is None else f"{spread:.1%}",
        ]
        for group in groups.sort_by([(key, "ascending") for key in keys]).to_pylist()
    ]
    headers = ["hardware", "threads", "cases", "fastest", "slowest", "usual spread"]
    print_table(
        console, headers, rows[:_IN_FINAL_SUMMARY], right=headers[1:], wrapping={"hardware"}
    )
    if hidden := len(rows[_IN_FINAL_SUMMARY:]):
        console.print(f"... and {hidden} more")
    flags = Counter(pc.list_flatten(timed["flags"]).to_pylist())
    if flags:
        console.print("Flagged: " + format_counts(flags))


def _print_reasons(console: Terminal, cases: pa.Table) -> None:
    rows = cases.select(["case_id", "status", "message"]).to_pylist()
    by_case = {row["case_id"]: (row["status"], first_line(row["message"])) for row in rows}
    reasons = Counter(by_case.values())
    for (status, message), count in reasons.most_common(_MOST_REASONS):
        line = status_text(status)
        line.append_text(plain(f" {plural(count, 'case')}: {message[:200]}", "default"))
        console.print(line, soft_wrap=False, no_wrap=True, overflow="ellipsis")
    if len(reasons) > _MOST_REASONS:
        console.print(f"... and {plural(len(reasons) - _MOST_REASONS, 'other reason')}")
