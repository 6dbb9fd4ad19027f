"""Runs a sweep. Callers start at `execute`, with a `RunRequest`."""
