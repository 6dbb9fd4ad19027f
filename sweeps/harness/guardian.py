"""The parent of a template. Whichever of the two is killed, the other cleans up the trials.

Ray kills a departing worker's direct children, and a benchmark can kill its own parent.
"""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from sweeps.harness import processes


def main() -> None:
    descriptor, cpus, *preload = sys.argv[1:]
    del sys.argv[1:]  # A benchmark may parse them.
    if cpus:  # Not inherited, since the agent's threads may be moved at any moment.
        os.sched_setaffinity(0, map(int, cpus.split(",")))

    def run_template() -> NoReturn:
        from sweeps.harness import template  # This imports torch.

        template.run(int(descriptor), preload)

    guard(run_template, handed_over=[int(descriptor)])


def guard(work: Callable[[], NoReturn], handed_over: Sequence[int] = ()) -> NoReturn:
    """Does the work in a child, and exits as it did once nothing that it started is left."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # A Ray worker passes SIGINT on blocked.
    processes.adopt_orphans()
    child = os.fork()
    if child == 0:
        work()
    for descriptor in handed_over:
        os.close(descriptor)
    _, status = os.waitpid(child, 0)
    processes.kill_children()
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
