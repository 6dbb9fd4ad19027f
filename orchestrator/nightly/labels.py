"""A night's labels. Each is settled once, so that a resumed night has the same revision."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from orchestrator.model.errors import SweepError
from orchestrator.nightly.launch import environment_of
from orchestrator.nightly.nightly import Nightly
from orchestrator.nightly.nights import Night
from sweeps.harness.processes import describe_exit

_TIMEOUT_S = 300
_LONGEST = 1000


def settle_labels(nightly: Nightly, night: Night) -> None:
    """Raises SweepError only for a label that is filled in somewhere."""
    file = nightly.file
    needed = {name for fillable in file.fillables() for name in fillable.names}
    env = os.environ | environment_of(nightly, night)
    for name, source in file.labels.items():
        try:
            if name in night.labels:
                value = night.labels[name]
            elif isinstance(source, str):
                value = source
            else:
                value = _output(source.command, nightly.folder, env)
            if why := file.problem_with_label(name, value):
                raise SweepError(f"gave a value that cannot be used: {why}.")
            night.labels[name] = value
        except SweepError as error:
            problem = f"The command of the label {name} {error}"
            if name in needed:
                raise SweepError(problem) from None
            night.note(problem)


def _output(command: str, folder: Path, env: dict[str, str]) -> str:
    with subprocess.Popen(
        command,
        shell=True,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as shell:
        try:
            output, errors = shell.communicate(timeout=_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise SweepError(f"did not end in {_TIMEOUT_S} s.") from None
        finally:
            if shell.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
    if shell.returncode:
        raise SweepError(f"{describe_exit(shell.returncode)}: {errors.strip()[-_LONGEST:]}")
    value = output.strip()
    if not value or not value.isprintable() or len(value) > _LONGEST:
        raise SweepError(f"should print one line of plain text, not {value[:100]!r}.")
    return value
