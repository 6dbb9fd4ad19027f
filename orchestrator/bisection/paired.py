"""Runs of one spec with two arms, `before` and `after`, each in a child process."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.api.child import run_child, set_options
from orchestrator.model.errors import SweepError
from orchestrator.store.runs import Store
from orchestrator.store.stored_run import StoredRun

MOST_CASES = 36
_POLL_S = 1


@dataclass(frozen=True)
class PairedRuns:
    store: Store
    spec_path: Path
    options: Sequence[str] = ()  # of `submit`
    address: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    echo: Callable[[str], None] = lambda _: None

    def submit(
        self,
        before: Mapping[str, Any],
        after: Mapping[str, Any],
        case_ids: Sequence[str],
        labels: Mapping[str, str],
    ) -> StoredRun:
        """Raises UsageError if an arm does not load, and SweepError if the run does not finish."""
        options = [
            # A slowdown may show on one kind of hardware alone.
            *set_options({"nodes.each_hardware": True}),
            *self.options,
            *set_options({"arms": {"before": before, "after": after}}),
            *(f"--case={case_id}" for case_id in dict.fromkeys(case_ids)),
            *(f"--label={key}={value}" for key, value in labels.items()),
        ]
        return self._finish("submit", str(self.spec_path), options)

    def resume(self, run: StoredRun) -> StoredRun:
        while run.is_running():  # Its driver may have outlived the process that began it.
            time.sleep(_POLL_S)
        return self._finish("resume", run.run_id, [])

    def _finish(self, command: str, subject: str, options: Sequence[str]) -> StoredRun:
        where = [f"--store={self.store.location}"]
        where += [f"--address={self.address}"] if self.address else []
        ending = run_child(command, subject, [*where, *options], env=self.env, echo=self.echo)
        problem = re.sub(r"\ARunning on .*\n", "", ending.last_lines)
        run = self.store.run(replace(ending, last_lines=problem).finished_run())
        if not run.exists():
            raise SweepError(
                f"Run {run.run_id} is in the head's {self.store.location}, which is not this "
                "machine's. Use an s3:// store, or run this command on the head."
            )
        return run
