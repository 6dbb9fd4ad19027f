"""Runs files written for PyTorch's `operator_benchmark`, unchanged."""

from collections.abc import Iterator
from pathlib import Path

from sweeps.adapters import Adapter
from sweeps.harness.protocol import Message, Request, Steps, Target


class OperatorBenchmark(Adapter):
    description = "A file, or a glob of them."
    path_kind = "glob"
    preload = (f"{__name__}.workloads",)

    def sources(self, target: Target) -> Iterator[tuple[Path, Path]]:
        for file in target.files():
            yield file, file.parent
            if file.parent.name == "pt":  # Its files import it from the folder above.
                yield file.parent, file.parent.parent

    def list_cases(self, target: Target) -> list[Message]:
        from sweeps.adapters.operator_benchmark.listing import list_cases

        return list_cases(target)

    def start(self, request: Request) -> Steps:
        from sweeps.adapters.operator_benchmark.workloads import load
        from sweeps.harness.measurement import Measurement

        return Measurement(request, load)
