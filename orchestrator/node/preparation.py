"""The spec's `prepare` command, which a host runs once however many agents it has."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence

from orchestrator.model.arm import Arm
from orchestrator.node.leases import Closed
from orchestrator.node.locks import HostLocks, lock_name, unlock
from orchestrator.node.messages import Prepare
from orchestrator.node.resources import Resources
from orchestrator.node.template import CannotLoad, tail_of
from orchestrator.node.workspace import Workspace, harness_command
from sweeps.harness.processes import describe_exit

_POLL_S = 0.1
_STOP_TIMEOUT_S = 10


class Preparation:
    def __init__(
        self, workspace: Workspace, resources: Resources, note: Callable[[str], None]
    ) -> None:
        self._workspace = workspace
        self._resources = resources
        self._note = note
        self._locks = HostLocks()
        self._closing = threading.Event()
        self._running = threading.Lock()

    def run_once(self, prepare: Prepare) -> None:
        # Containers and users may share the folder of locks, but not what the command installs.
        done = lock_name(
            "prepared", prepare.command, prepare.scope, socket.gethostname(), os.getuid()
        )
        if self._locks.is_marked(done):
            return
        with self._turn(lock_name("prepare", prepare.command)) as turn:
            if not self._locks.is_marked(done):
                self._note("running `prepare`")
                with self._resources.every_core() as lease, self._running:
                    self._run(prepare.command, [turn, *lease.locks])
                self._locks.mark(done)

    def close(self) -> None:
        """Returns once the command and all that it started are gone."""
        self._closing.set()
        if self._running.acquire(timeout=_STOP_TIMEOUT_S):
            self._running.release()

    @contextlib.contextmanager
    def _turn(self, name: str) -> Iterator[int]:
        if (lock := self._locks.try_lock(name)) is None:
            self._note("waiting for the `prepare` that is running on its host")
        while lock is None:
            if self._closing.wait(_POLL_S):
                raise Closed
            lock = self._locks.try_lock(name)
        try:
            yield lock
        finally:
            unlock([lock])

    def _run(self, command: str, locks: Sequence[int]) -> None:
        if self._closing.is_set():
            raise Closed
        with tempfile.TemporaryFile(dir=self._workspace.root) as output:
            with subprocess.Popen(
                [*harness_command(Arm(), self._workspace.harness, "shell"), command],
                env={k: v for k, v in os.environ.items() if not k.startswith("RAY_AUTH_")},
                cwd=self._workspace.folder,
                stdin=subprocess.PIPE,  # Leaving this block closes it, and so does our death.
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=locks,  # If we die, they are held until the command is gone.
                start_new_session=True,
            ) as process:
                while process.poll() is None:
                    if self._closing.wait(_POLL_S):
                        raise Closed
            if code := process.returncode:
                raise CannotLoad(f"`prepare` {describe_exit(code)}: {tail_of(output)}")
