"""`sweep submit` or `resume` in a process of its own.

Ray takes over signals and settings that are the caller's, and a crash should end only one run.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.model.errors import ExitCode, SweepError, UsageError

_LINES_KEPT = 60


@dataclass(frozen=True)
class Ending:
    exit_code: int
    run_id: str | None
    is_finished: bool
    last_lines: str

    def finished_run(self) -> str:
        """Its id. Failed cases are rows of a finished run, and no error."""
        if self.run_id and self.is_finished and self.exit_code != ExitCode.USAGE:
            return self.run_id
        raise (UsageError if self.exit_code == ExitCode.USAGE else SweepError)(self.last_lines)


def set_options(overrides: Mapping[str, Any]) -> list[str]:
    return [
        f"--set={key}={json.dumps(value, ensure_ascii=False)}" for key, value in overrides.items()
    ]


def run_child(
    command: str,
    subject: str,
    options: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    echo: Callable[[str], None] = lambda _: None,
) -> Ending:
    """`echo` gets each line that it prints. If the caller is interrupted, so is the run."""
    words = [sys.executable, "-P", "-m", "orchestrator", command, "--json", *options, "--", subject]
    lines: deque[str] = deque(maxlen=_LINES_KEPT)
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            words,
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as child,
    ):
        try:
            for line in child.stderr or ():
                lines.append(line.rstrip("\n"))
                echo(lines[-1])
        except BaseException:
            child.terminate()
            child.communicate()
            raise
        child.wait()
        output.seek(0)
        answers = [json.loads(line) for line in output if line.startswith(b'{"run_id"')]
    last = answers[-1] if answers else {}
    is_finished = last.get("state") == "finished"
    return Ending(child.returncode, last.get("run_id"), is_finished, "\n".join(lines))
