"""One case measured in this process, step by step. Each step returns fields of the row."""

from __future__ import annotations

import random
import sys

import torch

from sweeps.harness import gpu, pinning
from sweeps.harness.loading import build_workload, load_benchmark
from sweeps.harness.memory import peak_resident_bytes
from sweeps.harness.protocol import Message, Request
from sweeps.harness.tensors import captured_values, describe_tensors, named_tensors
from sweeps.harness.timing import Timer
from sweeps.workload import Workload


class Measurement:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._inherited_bytes = peak_resident_bytes()
        gpu.prepare(request)
        pinning.pin(request)
        benchmark = load_benchmark(request.target)
        _seed(request)
        built = build_workload(benchmark, request)
        self._workload = built if isinstance(built, Workload) else Workload(built)
        self._inputs = dict(
            named_tensors(self._workload.inputs or captured_values(self._workload.call))
        )
        self._timer = Timer(
            self._workload.call,
            request.settings,
            before_each=self._workload.before_each,
            synchronize=torch.cuda.synchronize if request.device == "cuda" else lambda: None,
        )

    def describe(self) -> Message:
        return {"inputs": describe_tensors(self._inputs)}

    def warm_up(self) -> Message:
        self._timer.warm_up()
        return {"calls_per_block": self._timer.calls_per_block}

    def measure(self) -> Message:
        return {"samples_s": self._timer.measure()}

    def finish(self) -> Message:
        return {
            "first_call_s": self._timer.first_call_s,
            "peak_memory_bytes": peak_resident_bytes() - self._inherited_bytes,
            **pinning.read_back(self._request),
        }


def _seed(request: Request) -> None:
    random.seed(request.seed)
    if request.device == "cuda":
        torch.manual_seed(request.seed)
    else:
        # torch.manual_seed also queues work for every other back end, which costs a millisecond.
        torch.default_generator.manual_seed(request.seed)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(request.seed % 2**32)
