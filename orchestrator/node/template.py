"""The agent's handle on a template process."""

import contextlib
import select
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence

from orchestrator.node.environment import trial_environment
from orchestrator.node.messages import Arm
from orchestrator.node.workspace import Workspace, harness_command
from sweeps.harness.processes import kill_group
from sweeps.harness.protocol import Channel, Message

_START_TIMEOUT_S = 300  # A cold network file system can take minutes to import torch.
_STOP_TIMEOUT_S = 10
_OUTPUT_TAIL_BYTES = 2000


class MachineFault(Exception):
    """Something other than the benchmark went wrong."""


class Template:
    def __init__(self, workspace: Workspace, arm: Arm, preload: Sequence[str]) -> None:
        """Starts the process. It is of use after `wait_until_ready`."""
        self.arm = arm
        self.software: Message = {}
        self._sending = threading.Lock()
        self._output = tempfile.TemporaryFile(dir=workspace.root)  # noqa: SIM115
        ours, theirs = socket.socketpair()
        self._control = Channel(ours)
        command = [
            *harness_command(arm, workspace.harness, "guardian"),
            str(theirs.fileno()),
            *preload,
        ]
        try:
            self._process = subprocess.Popen(
                command,
                env=trial_environment(arm),
                cwd=workspace.folder,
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
            raise MachineFault(f"cannot start {command[0]}: {error.strerror}") from None
        finally:
            theirs.close()

    def wait_until_ready(self, cancelled: threading.Event) -> None:
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        for _ in range(_START_TIMEOUT_S * 10):
            if cancelled.is_set():
                raise MachineFault("the agent is closing")
            if poll.poll(100):
                self.software = self._control.receive() or {}
                break
        if not self.software:
            self._output.seek(max(0, self._output.seek(0, 2) - _OUTPUT_TAIL_BYTES))
            output = self._output.read().decode(errors="replace").strip()
            raise MachineFault(f"Python did not start with torch: {output or 'no output'}")

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, descriptors: Sequence[int]) -> None:
        try:
            with self._sending:
                self._control.send({"descriptors": len(descriptors)}, descriptors)
        except OSError as error:
            self.wait_until_gone()
            raise MachineFault(f"the template has gone ({error.strerror})") from None

    def close(self) -> None:
        """Ends the template, which first kills its trials."""
        with self._sending:
            self._control.close()
        if self.software:
            self.wait_until_gone()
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
