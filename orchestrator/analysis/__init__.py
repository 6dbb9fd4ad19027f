"""Pure functions from trials to findings."""
