"""The agent's handle on a template process."""

import contextlib
import copy
import errno
import os
import select
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import IO

from orchestrator.model.arm import Arm
from orchestrator.model.row import Row
from orchestrator.node.environment import describe_environment, trial_environment
from orchestrator.node.own_code import own_code_variables
from orchestrator.node.strays import kill_marked, new_mark
from orchestrator.node.workspace import Workspace, harness_command, interpreter_of
from sweeps.harness.processes import kill_group
from sweeps.harness.protocol import Channel, Imported, Message, python_path_entries

_START_TIMEOUT_S = 300  # A cold network file system can take minutes to import torch.
_STOP_TIMEOUT_S = 10
_OUTPUT_TAIL_BYTES = 2000
# The guardian's own death, or the template's as the guardian passes it on.
_KILLED = {code for number in (signal.SIGKILL, signal.SIGTERM) for code in (-number, 128 + number)}
SHORTAGES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC}


class MachineFault(Exception):
    """Something other than the benchmark went wrong.

    Unless it is `blameless`, a benchmark could have brought it about, as by killing its parent.
    """

    def __init__(self, reason: str, *, blameless: bool = False, log: str = "") -> None:
        super().__init__(reason)
        self.blameless = blameless
        self.log = log


class CannotLoad(MachineFault):
    """The benchmark or an arm's interpreter does not work here, so another try would not help."""


def tail_of(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
    return output.read().decode(errors="replace").strip() or "no output"


def _without_own_variables(start: Message | None, own: dict[str, str]) -> Message | None:
    """Leaves out what a fork can switch. Returns None if a wrapper or a hook has changed that."""
    if start is None or any(start["environ"].get(name, own[name]) != own[name] for name in own):
        return None
    entries = python_path_entries(own)
    if start["path"][: len(entries)] != entries:
        return None
    environ = {name: value for name, value in start["environ"].items() if name not in own}
    return {"environ": environ, "path": start["path"][len(entries) :]}


class Template:
    def __init__(
        self,
        workspace: Workspace,
        arm: Arm,
        preload: Sequence[str],
        cpus: set[int] | None,
        layout: int | None,
    ) -> None:
        """Starts the process. It is of use after `wait_until_ready`.

        Templates with the same `layout` get the same addresses.
        """
        self.arm = arm
        self.layout = layout
        self.pid: int | None = None
        self.software: Row = {}
        self.start_s = 0.0
        self.imports: Imported = {}
        self._workspace = workspace
        self._environment = trial_environment(arm)
        self._mark = new_mark(workspace.root)
        self._own_variables = own_code_variables(self._environment, arm, workspace)
        self._start: Message | None = None
        self._switch: Message | None = None
        self._sending = threading.Lock()
        self._output = tempfile.TemporaryFile(dir=workspace.root)  # noqa: SIM115
        ours, theirs = socket.socketpair()
        self._control = Channel(ours)
        command = [
            *harness_command(arm, workspace.harness, "guardian"),
            str(theirs.fileno()),
            ",".join(map(str, cpus or ())),
            "" if layout is None else str(layout),
            str(self._mark),
            *preload,
        ]
        try:
            self._process = subprocess.Popen(
                command,
                env=self._environment | self._own_variables,
                cwd=workspace.folder_of(arm),
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                # Out of reach of Ctrl-C and of Ray's group kill, so it can clean up after them.
                start_new_session=True,
            )
        except OSError as error:
            ours.close()
            self._output.close()
            reason = f"{arm.prefix}cannot start {command[0]}: {error.strerror}"
            if error.errno in SHORTAGES:
                raise MachineFault(reason, blameless=True) from None
            raise CannotLoad(reason) from None
        finally:
            theirs.close()

    def wait_until_ready(self, cancelled: threading.Event) -> None:
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        for _ in range(_START_TIMEOUT_S * 10):
            if cancelled.is_set():
                raise MachineFault("the agent is closing")
            if poll.poll(100):
                if hello := self._control.receive():
                    self.pid, self.start_s = hello["pid"], hello["start_s"]
                    self.imports = hello["imports"]
                    self._start = _without_own_variables(hello["start"], self._own_variables)
                    self.software = hello["software"] | {
                        "env": describe_environment(self._environment, self.arm)
                    }
                    return
                break
        self.wait_until_gone()
        if self._process.returncode in _KILLED:
            raise MachineFault("a template was killed, or hung, while it started")
        output = tail_of(self._output)
        if output.endswith("No module named 'torch'"):
            output = "it is not installed there"
        python = interpreter_of(self.arm) if self.arm.python else "Python"
        raise CannotLoad(f"{self.arm.prefix}{python} did not start with torch: {output}")

    def is_alike(self, other: "Template") -> bool:
        """Says whether the two started the same way, and loaded nothing of their arms' own."""
        return (
            self._start is not None
            and self._start == other._start
            and interpreter_of(self.arm) == interpreter_of(other.arm)
            and (self._environment, self.software) == (other._environment, other.software)
        )

    def shared_with(self, arm: Arm) -> "Template":
        """Returns a handle on the same process, whose forks switch to the arm's files."""
        shared = copy.copy(self)
        shared.arm = arm
        shared._switch = {
            "folder": str(self._workspace.folder_of(arm)),
            "variables": own_code_variables(self._environment, arm, self._workspace),
        }
        return shared

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptors: Sequence[int]) -> None:
        try:
            with self._sending:
                message = {"descriptors": len(descriptors), "switch": self._switch}
                self._control.send(message, descriptors)
        except OSError as error:
            self.wait_until_gone()
            raise MachineFault(
                f"the template has gone ({error.strerror})", blameless=True
            ) from None

    def close(self) -> None:
        """Ends the template, which first kills its trials."""
        with self._sending:
            self._control.close()
        if self.software:
            self.wait_until_gone()
        else:
            self._kill()
        self._output.close()

    def wait_until_gone(self) -> None:
        """Gives a template that is dying the time to take its trials' processes with it."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_TIMEOUT_S)
        self._kill()

    def _kill(self) -> None:
        if self.is_alive():
            kill_group(self._process.pid)
            self._process.wait()
        # The guardian may have been killed before it cleaned up. A wrapper would hide that.
        if self.software:
            kill_marked([self._mark])
