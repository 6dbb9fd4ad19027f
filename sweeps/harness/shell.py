"""A shell command that ends, with all that it started, when this process's input is closed."""

import os
import subprocess
import sys
import threading
from typing import NoReturn

from sweeps.harness import processes
from sweeps.harness.guardian import guard


def main() -> None:
    guard(lambda: _run(sys.argv[1]))


def _run(command: str) -> NoReturn:
    processes.adopt_orphans()
    shell = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)
    threading.Thread(target=_kill_when_abandoned, args=(shell.pid,), daemon=True).start()
    code = shell.wait()
    processes.kill_group(shell.pid)
    processes.kill_children()
    os._exit(code if code >= 0 else 128 - code)


def _kill_when_abandoned(leader: int) -> None:
    os.read(0, 1)
    processes.kill_group(leader)
