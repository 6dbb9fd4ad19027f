"""The CPU."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import profiler_legacy

from sweeps.devices.base import Device


class Cpu(Device):
    def is_available(self) -> bool:
        return True

    def seed(self, seed: int) -> None:
        # torch.manual_seed also queues work for every other back end, which costs a millisecond.
        torch.default_generator.manual_seed(seed)

    def count_memory(self, call: Callable[[], Any]) -> tuple[Any, int | None]:
        if torch._C._autograd._profiler_enabled():  # The benchmark has left its own running.
            return call(), None
        # The CPU allocator keeps no statistics, and the current profiler takes a second to start.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            config = profiler_legacy.profile(profile_memory=True).config()  # type: ignore[no-untyped-call]
        torch._C._autograd._enable_profiler_legacy(config)
        try:
            result = call()
        finally:
            threads = torch._C._autograd._disable_profiler_legacy()
        events: list[Any] = sorted(itertools.chain(*threads), key=lambda event: event.start_us())
        held = list(itertools.accumulate((event.cpu_memory_usage() for event in events), initial=0))
        return result, max(held) - max(0, held[-1])
