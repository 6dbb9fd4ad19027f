"""What a benchmark may import. Everything here runs inside the measured process."""

from sweeps.layout import make_tensor
from sweeps.workload import Skip, Workload

__all__ = ["Skip", "Workload", "make_tensor"]
