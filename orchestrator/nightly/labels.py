"""Gets a night's labels from their commands, and fills in `{night}` and `{label}`.

Any other braces in a nightly file are the shell's.
"""

import contextlib
import difflib
import os
import re
import signal
import subprocess
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.model.errors import SweepError
from orchestrator.spec.problems import KeyPath, suggest
from sweeps.harness.processes import describe_exit
from sweeps.layout import map_leaves

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")
_OTHER_SYNTAX = re.compile(r"\$\{([\w.-]+)\}|\{\{ *([\w.-]+) *\}\}")
_USUAL_LABEL = "revision"
_TIMEOUT_S = 300
_LONGEST = 1000


def command_output(command: str, folder: Path, env: dict[str, str]) -> str:
    """Returns the line that a label's command prints. Raises SweepError with half a sentence."""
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


class Fillable(NamedTuple):
    """A text of the file in which placeholders are filled in."""

    key: KeyPath
    text: str

    @property
    def names(self) -> list[str]:
        return _PLACEHOLDER.findall(self.text)

    @property
    def is_command(self) -> bool:
        return self.key[-1] == "prepare"


def fillables_in(value: Any, key: KeyPath) -> Iterator[Fillable]:
    if isinstance(value, str):
        yield Fillable(key, value)
    elif isinstance(value, dict | list):
        for part, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from fillables_in(each, (*key, part))


def placeholder_problem(fillable: Fillable, known: Collection[str]) -> str | None:
    for match in _OTHER_SYNTAX.finditer(fillable.text):
        if (name := match[1] or match[2]) in known:  # To a shell, `${night}` is nothing at all.
            return f"`{match[0]}` is not filled in; write `{{{name}}}`"
    # A command may hold such as awk's `{print}`, so outside a path only a near miss counts.
    is_path = str(fillable.key[-1]).endswith("python")
    for name in fillable.names:
        is_near = difflib.get_close_matches(name.lower(), [*known, _USUAL_LABEL], cutoff=0.75)
        if name not in known and (is_path or is_near):
            return f"`{{{name}}}` is no label; {suggest(name, known)}"
    return None


def fill(value: Any, labels: Mapping[str, str]) -> Any:
    fill_text = partial(_PLACEHOLDER.sub, lambda match: labels.get(match[1], match[0]))
    return map_leaves(lambda leaf: fill_text(leaf) if isinstance(leaf, str) else leaf, value)
