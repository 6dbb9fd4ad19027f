"""The parent of a template. Whichever of the two is killed, the other cleans up the trials.

Ray kills a departing worker's direct children, and a benchmark can kill its own parent.
"""

from __future__ import annotations

import os
import signal
import sys

from sweeps.harness import processes


def main() -> None:
    descriptor, *preload = sys.argv[1:]
    del sys.argv[1:]  # A benchmark may parse them.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # A Ray worker passes SIGINT on blocked.
    processes.adopt_orphans()
    template_pid = os.fork()
    if template_pid == 0:
        from sweeps.harness import template  # This imports torch.

        template.run(int(descriptor), preload)
    os.close(int(descriptor))
    _, status = os.waitpid(template_pid, 0)
    processes.kill_children()
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
