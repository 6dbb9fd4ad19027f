"""Defines what the scheduler matches: tasks, and the hardware that nodes offer."""

from dataclasses import dataclass

from orchestrator.model.case import Case


@dataclass(frozen=True)
class Task:
    """One round of one case: a trial for each arm."""

    case: Case
    hardware: str
    round: int


@dataclass(frozen=True)
class Offer:
    """One kind of hardware on a node."""

    device: str
    hardware: str
    capacity: int  # cores, or GPUs
    build: str = ""
