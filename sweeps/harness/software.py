"""The interpreter and the torch build that really run."""

import hashlib
import platform
import sys
from pathlib import Path

import torch

from sweeps.harness.protocol import Row, Target

_HEADER_BYTES = 2**16
_DIGITS = 12


def describe_software() -> Row:
    return {
        "python_path": sys.executable,
        "python_version": platform.python_version(),
        "torch_path": str(Path(torch.__file__).resolve().parent),
        "torch_version": str(torch.__version__),
        "torch_revision": torch.version.git_version,
        "torch_digest": _torch_digest(),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def _torch_digest() -> str:
    """A rebuild with uncommitted edits keeps torch's version and revision, but not this.

    The start of a library has its build id, and the sizes of its segments.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(torch.__file__).parent.glob("lib/libtorch*")):
        with path.open("rb") as file:
            digest.update(b"%d %s" % (path.stat().st_size, file.read(_HEADER_BYTES)))
    return digest.hexdigest()[:_DIGITS]


def module_digest(target: Target) -> str | None:
    """Of a benchmark's module, once imported. An installed one can differ by node, and change."""
    is_users = target.kind == "module" and not target.location.startswith("sweeps.")
    if is_users and (file := getattr(sys.modules[target.location], "__file__", None)):
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:_DIGITS]
    return None
