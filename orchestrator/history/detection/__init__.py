"""Detects steps and drift in series of times. It does no I/O."""
