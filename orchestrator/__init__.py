"""Submit a sweep and load its results from Python. Nothing else in this package is public."""

from orchestrator.api import load, submit
from orchestrator.model.errors import SweepError

__all__ = ["SweepError", "load", "submit"]
