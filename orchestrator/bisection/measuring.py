"""The search's questions, answered by real paired runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.bisection.builds import Builds
from orchestrator.bisection.paired import PairedRuns
from orchestrator.bisection.search import BrokenBuild, Step
from orchestrator.errors import UsageError
from orchestrator.results import compare_stored


@dataclass
class Measurer:
    runs: PairedRuns
    builds: Builds
    arm_key: str  # `python` or `binary`
    selected: Sequence[str]  # the user's `--case`s
    label: str
    on_step: Callable[[Step], None]
    steps: list[Step] = field(default_factory=list)

    def compare(self, before: int, after: int, case_ids: Sequence[str]) -> Step:
        names = self.builds.names
        old, new = ({self.arm_key: self.builds.path(place)} for place in (before, after))
        try:
            run = self.runs.submit(old, new, case_ids or self.selected, {"bisect": self.label})
        except UsageError as error:
            raise BrokenBuild(
                f"Cannot run {names[after]} (arm after) against {names[before]} (arm before).\n"
                f"{error}"
            ) from None
        self.steps.append(Step(before, after, run.run_id, compare_stored([run])))
        self.on_step(self.steps[-1])
        return self.steps[-1]
