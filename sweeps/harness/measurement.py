"""One case measured in this process, step by step. Each step returns fields of the row."""

from __future__ import annotations

import inspect
import math
import random
import sys
import time
from typing import Any

import torch

from sweeps.harness import checks, gpu, pinning
from sweeps.harness.disturbance import Disturbance
from sweeps.harness.failures import Failure, Wrong
from sweeps.harness.gpu_state import describe_gpu
from sweeps.harness.loading import build_workload, load_benchmark
from sweeps.harness.memory import call_counting_memory, peak_resident_bytes, private_bytes
from sweeps.harness.protocol import Message, Request
from sweeps.harness.software import module_digest
from sweeps.harness.stopwatch import Stopwatch
from sweeps.harness.tensors import captured_values, describe_tensors, named_tensors, storage_bytes
from sweeps.harness.timing import take_samples

_LIBRARY_GROWTH_BYTES = 4 * 2**20  # what torch and its libraries allocate on first use


class Measurement:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._inherited_bytes = peak_resident_bytes()
        gpu.prepare(request)
        pinning.pin(request)
        _seed(request)  # for tensors that the file makes when it is imported
        self._benchmark = load_benchmark(request.target)
        _seed(request)  # for NumPy, and for arms whose imports draw differently
        self._private_bytes_before = private_bytes()
        self._output_bytes = 0
        self._disturbance = Disturbance()
        self._workload = workload = build_workload(self._benchmark, request)
        self._declared = dict(named_tensors(workload.inputs))
        self._inputs = self._declared or dict(named_tensors(captured_values(workload.call)))
        self._stopwatch = Stopwatch(workload, request, self._check_first_result)
        self._samples: list[float] = []
        self._fingerprints = checks.fingerprints(self._inputs)

    def describe(self) -> Message:
        # Only the declared ones, since a closure may hold CPU tensors that the call never reads.
        checks.check_devices(self._declared.items(), self._request.device, "input")
        counters = {str(name): float(count) for name, count in self._workload.counters.items()}
        if not all(map(math.isfinite, counters.values())):
            raise Failure(f"counters must be finite numbers, but are {counters}")
        return {
            "inputs": describe_tensors(self._inputs),
            "counters": counters or None,
            "module_digest": module_digest(self._request.target),
            "footprint_bytes": self._footprint(),
        }

    def warm_up(self) -> Message:
        fields = {}
        if self._workload.compile:
            start = time.perf_counter()
            self._workload.compile()
            fields["compile_s"] = time.perf_counter() - start
        return {**fields, **self._stopwatch.warm_up(), "footprint_bytes": self._footprint()}

    def measure(self) -> Message:
        with self._disturbance:
            self._samples = take_samples(self._stopwatch.blocks, self._request.settings.min_time)
        return {}

    def block(self, calls: int) -> Message:
        """One turn, when the agent alternates between arms."""
        blocks = self._stopwatch.blocks
        self._stopwatch.prepare_turn(calls)
        with self._disturbance:
            self._samples.append(blocks.block())
        return {"block_s": self._samples[-1] * blocks.calls_per_block}

    def finish(self) -> Message:
        # These come first, so that the checks cannot count toward them.
        fields = {
            "peak_memory_bytes": peak_resident_bytes() - self._inherited_bytes,
            **(
                describe_gpu(self._stopwatch.own_gpu_bytes)
                if self._request.device == "cuda"
                else {}
            ),
            **pinning.read_back(self._request),
            **self._disturbance.fields(),
        }
        flags = ["throttled"] if fields.get("gpu_throttling") else []
        if self._inputs_are_changed():
            flags.append("input_changed")
        if self._request.check:
            fields |= self._check(inputs_changed="input_changed" in flags)
        figures = self._stopwatch.figures(self._samples)
        return {**fields, **figures, "samples_s": self._samples, "flags": flags}

    def _footprint(self) -> int:
        """The memory that a call works on: the tensors in sight, or the process's growth."""
        unseen = private_bytes(peak=True) - self._private_bytes_before - _LIBRARY_GROWTH_BYTES
        return max(storage_bytes(self._inputs.values()) + self._output_bytes, unseen)

    def _check_first_result(self, result: Any) -> None:
        outputs = list(named_tensors(result))
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            raise Failure("the call returns a generator or coroutine, so its work is never done")
        if inspect.isbuiltin(result) or inspect.ismethod(result):
            raise Failure(f"the call returns `{result.__name__}` without calling it; add ()")
        self._output_bytes = storage_bytes(tensor for _, tensor in outputs)
        device = self._request.device
        checks.check_devices(outputs, device, "the result")
        places = {tensor.device.type for tensor in self._inputs.values()}
        if not outputs and places and device not in places:
            raise Wrong(
                f"no tensor of the call is on {device}; they are on {', '.join(sorted(places))}"
            )

    def _inputs_are_changed(self) -> bool:
        if self._workload.before_each:  # What that changes is not the call's doing.
            self._workload.before_each()
            self._fingerprints = checks.fingerprints(self._inputs)
            self._workload.call()
        return checks.fingerprints(self._inputs) != self._fingerprints

    def _check(self, *, inputs_changed: bool) -> Message:
        """Makes one more call, to count its memory and compare its result."""
        workload, request = self._workload, self._request
        if workload.reference is None and not request.settings.min_time:
            return {}
        start = time.perf_counter()
        if workload.before_each:
            workload.before_each()
        elif inputs_changed and workload.reference is not None:
            # Thousands of in-place calls may have left zeros or infinities, which match anything.
            _seed(request)
            workload = build_workload(self._benchmark, request)
        reference = workload.reference() if callable(workload.reference) else workload.reference
        # A copy, taken before the call, since the call may overwrite what it refers to.
        expected = [tensor.clone() for tensor in checks.as_tensors(reference)]
        result, extra_bytes = call_counting_memory(workload.call, request.device)
        fields: Message = {"extra_memory_bytes": extra_bytes}
        if workload.reference is not None:
            actual, inputs = checks.as_tensors(result), self._inputs.values()
            fields["relative_error"] = checks.compare(actual, expected, inputs, workload.tolerance)
        return {**fields, "check_s": time.perf_counter() - start}


def _seed(request: Request) -> None:
    random.seed(request.seed)
    if request.device == "cuda":
        torch.manual_seed(request.seed)
    else:
        # torch.manual_seed also queues work for every other back end, which costs a millisecond.
        torch.default_generator.manual_seed(request.seed)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(request.seed % 2**32)
