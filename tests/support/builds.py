"""Builds that take a moment to make: environments with our torch, and a `kernel` of their own.

As a script: `builds.py FOLDER SLOWDOWN`.
"""

import sys
import venv
from importlib.util import find_spec
from pathlib import Path

# Sleeping takes the same time on a busy machine, so few rounds give a verdict.
BENCHMARK = """
    import time
    import kernel

    def bench(kind):
        seconds = 0.002 * (kernel.SLOWDOWN if kind.startswith("slows") else 1)
        return lambda: time.sleep(seconds)
"""
MEASURE = {"rounds": 3, "max_rounds": 9, "min_time": 0.03, "margin": 0.3}


def make_build(folder, slowdown=1):
    """A `slowdown` of 0 makes a build that does not load."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "ours.pth").write_text(str(Path(find_spec("torch").origin).parents[1]))
    code = f"SLOWDOWN = {slowdown}" if slowdown else "raise ImportError('undefined symbol')"
    (site / "kernel.py").write_text(code)
    return folder


if __name__ == "__main__":
    make_build(Path(sys.argv[1]), float(sys.argv[2]))
