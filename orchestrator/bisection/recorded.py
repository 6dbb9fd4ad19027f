"""The build that a stored run measured, and the arms that would measure it again."""

from typing import Any, NamedTuple

import pyarrow.compute as pc

from orchestrator.spec import model
from orchestrator.store.dataset import read_columns
from orchestrator.store.stored_run import StoredRun

Arm = dict[str, Any]


class NotAtHand(Exception):
    """Why an earlier build cannot be measured again."""


class Software(NamedTuple):
    """As a trial saw it. The fields are columns."""

    python_path: str
    torch_path: str
    torch_version: str
    torch_revision: str
    env: str
    arm_params: str

    def __str__(self) -> str:
        return (
            f"{self.python_path} with torch {self.torch_version} "
            f"({(self.torch_revision or '')[:10]}) from {self.torch_path}"
            + ("" if self.env == "{}" else f" and {self.env}")
        )


class Recorded:
    def __init__(self, run: StoredRun) -> None:
        self.record = run.read_record()
        self._software: dict[tuple[str, str], set[Software]] = {}
        key = ["hardware", "arm", *Software._fields]
        trials = read_columns(run, [*key, "status"])
        timed = trials.filter(pc.equal(trials["status"], "ok"))
        for row in timed.group_by(key).aggregate([]).to_pylist():
            place = row.pop("hardware"), row.pop("arm")
            row["arm_params"] = row["arm_params"] or "{}"
            self._software.setdefault(place, set()).add(Software(**row))

    def software(self, hardware: str, arm: str) -> set[Software]:
        """There are several where nodes differed."""
        return self._software.get((hardware, arm), set())

    def arm(self, name: str) -> Arm:
        """With the spec's `env` folded in, as a rerun's two arms cannot share one."""
        spec = self.record.spec
        arm: Arm = spec["arms"].get(name) or model.Arm().model_dump()
        return arm | {"env": spec["env"] | arm["env"]}

    def has_files_of(self, other: "Recorded") -> bool:
        """By content, since each night may have a checkout of its own."""
        ours, theirs = (sorted(each.record.file_digests.values()) for each in (self, other))
        return ours == theirs


def arms_between(earlier: Recorded, later: Recorded, hardware: str, arm: str) -> tuple[Arm, Arm]:
    """`before` and `after`. Only a run can show whether the nodes still have `before`."""
    before, after = earlier.arm(arm), later.arm(arm)
    before["python"] = after["python"]
    then, now = earlier.software(hardware, arm), later.software(hardware, arm)
    old_paths, new_paths = ({each.python_path for each in side} for side in (then, now))
    benchmark = later.record.spec["benchmark"]
    if isinstance(benchmark, dict) and benchmark["google_benchmark"]:
        if not earlier.has_files_of(later):
            raise NotAtHand("the binary has been replaced")
    elif old_paths != new_paths:
        if len(old_paths) != 1 or old_paths & new_paths:
            raise NotAtHand("the nodes had different interpreters")
        before["python"] = min(old_paths)
    elif _torches(then) != _torches(now):
        raise NotAtHand(
            f"the torch of {min(old_paths)} was replaced. Give each night's build its own path"
        )
    if before == after:
        raise NotAtHand("both runs had the same interpreter and `env`")
    return before, after


def _torches(software: set[Software]) -> set[tuple[str, ...]]:
    return {(each.torch_path, each.torch_version, each.torch_revision) for each in software}
