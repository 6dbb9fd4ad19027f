"""The scheduler, and the loop that drives it."""
