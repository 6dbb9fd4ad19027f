"""Runs files written for PyTorch's `operator_benchmark`, unchanged."""

from sweeps.adapters.operator_benchmark.listing import list_cases
from sweeps.adapters.operator_benchmark.workloads import load

__all__ = ["list_cases", "load"]
