"""Benchmarks written for other tools, run unchanged. Each brings its own cases."""
