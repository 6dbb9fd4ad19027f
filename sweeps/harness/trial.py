"""A trial's process: it takes the agent's steps one at a time, and answers each."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Callable

import torch

from sweeps.harness import processes
from sweeps.harness.failures import Failure
from sweeps.harness.loading import adapter
from sweeps.harness.measurement import Measurement
from sweeps.harness.probe import probe
from sweeps.harness.protocol import Channel, Message, Request, Target
from sweeps.workload import Skip

# The exit code of a trial that has no descendants, which spares the template a search for them.
LEFT_NOTHING = 86
_LONGEST_MESSAGE = 2000
_flush_c_streams = ctypes.CDLL(None).fflush


def prepare_for_forks() -> None:
    """Set-up that every trial would otherwise repeat."""
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random")  # It loads lazily, and would escape seeding.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # The agent asks where a trial hangs before killing it.


def serve(channel: Channel) -> int:
    """Returns the process's exit code."""
    processes.adopt_orphans()
    processes.volunteer_for_oom_killer()
    pid = os.getpid()
    steps = _Steps()
    while message := channel.receive():
        name = message.pop("step")
        reply = attempt(getattr(steps, name), message)
        if os.getpid() != pid:
            break  # The benchmark forked, and the copy has come back here.
        _flush_c_streams(None)
        channel.send(reply)
        if name in ("probe", "finish") or "status" in reply:
            break
    return 0 if processes.has_children() else LEFT_NOTHING


def start_measurement(request: Request) -> Measurement:
    if request.target.kind == "google_benchmark":
        return adapter(request.target).Measurement(request)  # type: ignore[no-any-return]
    return Measurement(request)


def attempt(step: Callable[..., Message], arguments: Message) -> Message:
    """A step's fields for the row. Where it fails, they include `status` and `message`."""
    try:
        return step(**arguments)
    except Skip as skip:
        return _failed("skipped", str(skip) or "the benchmark declined this case")
    except Failure as failure:
        return {**failure.fields, **_failed(failure.status, str(failure))}
    except BaseException as error:  # sys.exit() in a benchmark is an error like any other.
        _print_traceback(error)
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, FileNotFoundError | ModuleNotFoundError):
            message += " (if it is a file of yours, list it under `files` in the spec)"
        return _failed("oom" if _is_out_of_memory(error) else "error", message)


def _failed(status: str, message: str) -> Message:
    printable = message[:_LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
    return {"status": status, "message": printable}


def _is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    )


def _print_traceback(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        ("sweeps.harness", "importlib")
    ):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, file=sys.__stderr__)


class _Steps:
    _measurement: Measurement

    def probe(self, target: Message, gpus: bool) -> Message:
        return probe(Target(**target), gpus=gpus)

    def set_up(self, request: Message) -> Message:
        self._measurement = start_measurement(Request.from_json(request))
        return self._measurement.describe()

    def warm_up(self) -> Message:
        return self._measurement.warm_up()

    def measure(self) -> Message:
        return self._measurement.measure()

    def block(self, calls: int) -> Message:
        return self._measurement.block(calls)

    def finish(self) -> Message:
        return {**self._measurement.finish(), "used_compiler": "torch._inductor" in sys.modules}
