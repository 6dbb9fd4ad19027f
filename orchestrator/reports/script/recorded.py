"""Gathers what a stored run knows about one case in one arm."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.model.arm import Arm
from orchestrator.model.case import Case
from orchestrator.node.messages import AgentConfig
from orchestrator.store.dataset import read_trials
from orchestrator.store.stored_run import StoredRun

_COLUMNS = ["case_id", "arm", "params", "status", "message", "hardware", "cpus", "env"]
_COLUMNS += ["wall_s", "median_s", "min_s", "timer", "settled_s", "mkl_threads", "modules"]
_COLUMNS += ["os", "python_version", "torch_version", "torch_revision"]


@dataclass(frozen=True)
class RecordedCase:
    run_id: str
    benchmark: str
    config: AgentConfig
    case: Case
    arm: Arm
    trials: list[dict[str, Any]]  # empty if the run has not reached the case
    imported_files: list[str]  # by any trial of the run, from a node's own disk
    checkout: Path | None  # where the arm's copy of the code is, if the run keeps one

    @classmethod
    def read(
        cls, run: StoredRun, config: AgentConfig, case: Case, arm: Arm, checkout: Path | None
    ) -> "RecordedCase":
        trials = read_trials(run, _COLUMNS, case_id=case.case_id, arm=arm.name)
        imported = list(run.read_imports())
        benchmark = run.read_record().benchmark
        return cls(run.run_id, benchmark, config, case, arm, trials, imported, checkout)

    @property
    def params(self) -> dict[str, Any]:
        return self.case.params | self.arm.params

    @property
    def variables(self) -> dict[str, str]:
        """Returns the spec's variables, and those that can change a time from the node's."""
        return {**json.loads(self.first("env") or "{}"), **self.arm.env}

    def first(self, column: str) -> Any:
        return next((trial[column] for trial in self.trials if trial[column]), None)

    def locate(self, path: str) -> Path:
        """Returns where the script finds one of the user's files."""
        root = self.config.stored_root
        if root and self.checkout and Path(path).is_relative_to(root):
            return self.checkout / Path(path).relative_to(root)
        return Path(path)
