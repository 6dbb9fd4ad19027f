"""Reads which build a stored run measured, and makes the arms that would measure it again."""

from typing import Any

from orchestrator.analysis.settings import differing_files
from orchestrator.history.series import installations_by_place
from orchestrator.model.build import INSTALLATION_COLUMNS, Installation
from orchestrator.spec.model import Arm, Spec
from orchestrator.store.dataset import read_columns
from orchestrator.store.stored_run import StoredRun

ArmKeys = dict[str, Any]  # an arm, as a spec has it


class BuildUnavailable(Exception):
    """An earlier build cannot be measured again. The message says why."""


class Recorded:
    def __init__(self, run: StoredRun) -> None:
        self.record = run.read_record()
        self.spec = Spec.model_validate(self.record.spec)
        columns = ["hardware", "arm", "status", *INSTALLATION_COLUMNS]
        self._installations = installations_by_place(read_columns(run, columns))

    def installations(self, hardware: str, arm: str) -> set[Installation]:
        """Returns several where nodes differed."""
        return set(self._installations.get((hardware, arm), ()))

    def arm(self, name: str) -> ArmKeys:
        """Folds the spec's `env` in, since a rerun's two arms cannot share one."""
        arm = self.spec.arms.get(name, Arm())
        return arm.model_dump() | {"env": self.spec.env | arm.env}

    def has_files_of(self, other: "Recorded") -> bool:
        return not any(differing_files(other.record.file_digests, self.record.file_digests))


def arms_between(
    earlier: Recorded, later: Recorded, hardware: str, arm: str
) -> tuple[ArmKeys, ArmKeys]:
    """Returns the arms `before` and `after`. Only a run can show that `before` still exists."""
    before, after = earlier.arm(arm), later.arm(arm)
    before["python"] = after["python"]
    then, now = earlier.installations(hardware, arm), later.installations(hardware, arm)
    old_paths, new_paths = ({str(each.python_path) for each in side} for side in (then, now))
    if later.spec.is_binary:
        if not earlier.has_files_of(later):
            raise BuildUnavailable("the binary has been replaced")
    elif old_paths != new_paths:
        if len(old_paths) != 1 or old_paths & new_paths:
            raise BuildUnavailable("the nodes had different interpreters")
        before["python"] = min(old_paths)
    elif _without_env(then) != _without_env(now):
        what = "torch" if len({each.build.module_digest for each in then | now}) == 1 else "module"
        raise BuildUnavailable(
            f"the {what} of {min(old_paths)} was replaced. Give each night's build its own path"
        )
    if before == after:
        raise BuildUnavailable("both runs had the same interpreter and `env`")
    return before, after


def _without_env(installations: set[Installation]) -> set[Installation]:
    """Drops `env` from each build, since an arm can set that again."""
    return {each._replace(build=each.build._replace(env=None)) for each in installations}
