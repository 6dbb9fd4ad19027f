"""Runs sets of sweeps on a schedule. `schedule` starts a night, and `runner` runs it."""
