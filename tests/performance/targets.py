"""Collects a benchmark's targets, so that its script fails if it misses any."""

import sys


class Targets:
    def __init__(self):
        self._lines = []

    def check(self, name, measured, *, is_met):
        self._lines.append((is_met, f"{'met' if is_met else 'MISSED':6} {name}: {measured}"))

    def exit(self):
        print("", *(line for _, line in self._lines), sep="\n")
        sys.exit(0 if all(is_met for is_met, _ in self._lines) else 1)
