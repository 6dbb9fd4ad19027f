"""Sets of sweeps that run on a schedule."""
