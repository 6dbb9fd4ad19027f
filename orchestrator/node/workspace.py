"""A private copy of the harness and the spec's files, which no edit can change mid-run."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import sweeps
from orchestrator.node.messages import Arm, Job

# The harness's folder holds `sweeps` and nothing else, so an arm keeps its own torch.
_BOOT = "import sys; sys.path[0] = sys.argv.pop(1); from sweeps.harness.{} import main; main()"
_HARNESS = Path(sweeps.__file__).parent


def harness_command(arm: Arm, harness: Path, module: str) -> list[str]:
    """Runs the `main` of one of the harness's modules in the arm's interpreter."""
    return [arm.python or sys.executable, "-u", "-c", _BOOT.format(module), str(harness)]


def link_harness(folder: Path) -> Path:
    (folder / "sweeps").symlink_to(_HARNESS)
    return folder


class Workspace:
    def __init__(self, job: Job) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="sweep-")).resolve()
        self.harness = self.root / "harness"
        shutil.copytree(_HARNESS, self.harness / "sweeps")
        self._files = self.root / "files"
        self.folder = self._copy_of(job.folder)
        self.folder.mkdir(parents=True)
        for file in job.files:
            path = self._copy_of(file.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(0o700 if file.executable else 0o600)
        self.target = job.target
        if job.target.kind != "module":
            self.target = replace(job.target, location=str(self._copy_of(job.target.location)))

    def with_original_paths(self, text: str) -> str:
        return text.replace(str(self._files), "").replace(f"{self.harness}/", "")

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def _copy_of(self, path: str) -> Path:
        # The whole path is kept, so relative paths between the files still hold.
        return self._files / path.lstrip("/")
