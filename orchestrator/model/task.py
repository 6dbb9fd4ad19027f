"""Defines what the scheduler matches: tasks, and the hardware that nodes offer."""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.model.case import Case


class Task(NamedTuple):
    """One round of one case: a trial for each arm that has not ended."""

    case: Case
    hardware: str
    round: int
    least_cores: int = 1  # the spec's `cores`
    settled_s: float = 0.0  # how long its call took to reach its speed when last watched
    ended_arms: frozenset[str] = frozenset()  # They failed or were skipped in an earlier round.
    is_profile: bool = False  # It returns a profile of each arm, and its rows are not stored.
    watches_again: bool = False  # for a slow start, as every first round does

    @property
    def cores(self) -> int:
        return max(self.case.threads, self.least_cores)

    def fits(self, offer: "Offer") -> bool:
        return offer.device == self.case.device and self.cores <= offer.capacity


@dataclass(frozen=True)
class Offer:
    """One kind of hardware on a node."""

    device: str
    hardware: str
    capacity: int  # cores, or GPUs
    build: str = ""
