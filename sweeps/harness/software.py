"""The interpreter and the torch build that really run."""

from __future__ import annotations

import platform
import sys
from pathlib import Path

import torch

from sweeps.harness.protocol import Message


def describe_software() -> Message:
    return {
        "python_path": sys.executable,
        "python_version": platform.python_version(),
        "torch_path": str(Path(torch.__file__).resolve().parent),
        "torch_version": str(torch.__version__),
        "torch_revision": torch.version.git_version,
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
    }
