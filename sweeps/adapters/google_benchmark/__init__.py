"""Google Benchmark binaries, run as they are, a case a process."""

from sweeps.adapters.google_benchmark.listing import list_cases
from sweeps.adapters.google_benchmark.measurement import Measurement

__all__ = ["Measurement", "list_cases"]
