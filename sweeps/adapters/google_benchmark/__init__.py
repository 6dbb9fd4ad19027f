"""Runs Google Benchmark binaries as they are, with a process for each case."""

from sweeps.adapters import Adapter
from sweeps.harness.protocol import Message, Request, Steps, Target


class GoogleBenchmark(Adapter):
    description = "A binary."
    path_kind = "binary"
    preload = (f"{__name__}.measurement",)

    def list_cases(self, target: Target) -> list[Message]:
        from sweeps.adapters.google_benchmark.listing import list_cases

        return list_cases(target)

    def start(self, request: Request) -> Steps:
        from sweeps.adapters.google_benchmark.measurement import Measurement

        return Measurement(request)
