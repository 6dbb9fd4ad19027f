"""Progress: a live bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.cli.output import first_line, plain, status_text
from orchestrator.model.arm import DEFAULT_ARM
from orchestrator.model.case import Case
from orchestrator.model.formatting import format_duration, plural
from orchestrator.model.row import FAILURES, Row
from orchestrator.store.record import Tally

_REDRAW_EVERY_S = 0.5
_PLAIN_LINE_EVERY_S = 10
_MOST_FAILURES_SHOWN = 20
_TRIALS_FOR_AN_ESTIMATE = 20  # The first few also pay for starting up.


class ProgressDisplay:
    def __init__(self, console: Console) -> None:
        self._console = console
        # Drawn only on `tick`, since a refresh thread would compete with the trials.
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self.run_id: str | None = None
        self._trials_at_start = 0
        self._started_at = 0.0
        self._shown_at = time.monotonic()
        self._failures = 0

    def note(self, text: str) -> None:
        self._console.print(plain(text))

    def started(self, run_id: str, tally: Tally) -> None:
        self.run_id = run_id
        self._trials_at_start = tally.trials
        self._started_at = self._shown_at = time.monotonic()
        self.note(f"Run {run_id}: {plural(tally.unfinished, 'case')} to measure")
        if self._console.is_terminal:
            self._live.start()

    def recorded(self, case: Case, rows: Sequence[Row]) -> None:
        for row in rows:
            if row["status"] in FAILURES:
                self._report_failure(case, row)

    def tick(self, tally: Tally, left: int) -> None:
        interval = _REDRAW_EVERY_S if self._console.is_terminal else _PLAIN_LINE_EVERY_S
        if time.monotonic() - self._shown_at < interval:
            return
        self._shown_at = time.monotonic()
        counts = [
            f"{tally.trials / max(1, tally.trials + left):.0%}",
            plural(tally.trials, "trial"),
        ]
        counts += [f"{tally.failed:,} failed", f"{tally.skipped:,} skipped"]
        new_trials = tally.trials - self._trials_at_start
        if new_trials > min(_TRIALS_FOR_AN_ESTIMATE, left / 10):
            seconds_left = (self._shown_at - self._started_at) / new_trials * left
            counts.append(f"about {format_duration(seconds_left)} left")
        if self._console.is_terminal:
            line = Table.grid(padding=(0, 1))
            bar = ProgressBar(tally.trials + left, tally.trials, width=20)
            line.add_row(bar, ", ".join(counts))
            self._live.update(line, refresh=True)
        else:
            self.note(", ".join(counts))

    def close(self) -> None:
        self._live.stop()

    def _report_failure(self, case: Case, row: Row) -> None:
        self._failures += 1
        if self._failures <= _MOST_FAILURES_SHOWN:
            arm = "" if row["arm"] == DEFAULT_ARM else f" [{row['arm']}]"
            details = plain(f" {case.case_id} {case}{arm}: {first_line(row['message'])[:300]}")
            self._console.print(Text.assemble(status_text(row["status"]), details))
        elif self._failures == _MOST_FAILURES_SHOWN + 1:
            self.note("Further failures are only counted here. `sweep logs` has them all.")
