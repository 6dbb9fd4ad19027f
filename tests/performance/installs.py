"""Separate, byte-identical installs of this environment's torch."""

import os
import shutil
import venv
from importlib.util import find_spec
from pathlib import Path


def install_torch(folder):
    """Makes a virtual environment with its own copy of torch's files."""
    torch = Path(find_spec("torch").origin).resolve().parent
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    shutil.copytree(torch, site / "torch")
    (site / "dependencies.pth").write_text(str(torch.parent))
    os.sync()  # Writing it back would disturb the first run.
    return folder
