"""Picks the clock for a trial's samples: the wall's, or the device's if the spec says so."""

import statistics
from collections.abc import Callable
from typing import Any

from sweeps.devices import get_device
from sweeps.devices.base import DeviceClock
from sweeps.harness.protocol import Reply, Request, Settings
from sweeps.harness.timing import Blocks, Timer, take_samples
from sweeps.workload import Workload

# The figure that is not `median_s` gets this share of `min_time`.
_SHARE_FOR_OTHER_FIGURE = 0.25
_LONGEST_REFILLING_CALL_S = 0.05  # Beyond this, what was in the caches no longer matters.


class Stopwatch:
    def __init__(
        self, workload: Workload, request: Request, inspect_first_result: Callable[[Any], None]
    ) -> None:
        self._settings: Settings = request.settings
        self._call = workload.call
        device = get_device(request.device)
        self._make_clock = device.clock
        self._before_each = workload.before_each
        # A graph replays fixed addresses, and set-up before each call may change them.
        self._may_capture = workload.before_each is None
        self.own_gpu_bytes = 0
        if self._settings.cold_l2 and (buffer := device.flush_buffer()) is not None:
            self.own_gpu_bytes = buffer.nbytes
            first, flush = workload.before_each, buffer.zero_
            self._before_each = flush if first is None else lambda: (first(), flush())
        self._wall = Timer(
            workload.call,
            self._settings,
            before_each=self._before_each,
            synchronize=device.synchronize,
            inspect_first_result=inspect_first_result,
        )
        self._device: DeviceClock | None = None
        self._wall_s = 0.0
        self.blocks: Blocks = self._wall

    def warm_up(self) -> Reply:
        self._wall.warm_up()
        if self._make_clock and self._settings.gpu_time == "device":
            self._wall_s = self._briefly(self._wall)
            self.blocks = self._device = self._device_timer(self._wall_s)
        return {"calls_per_block": self.blocks.calls_per_block, "call_s": self._wall.call_s}

    def prepare_turn(self, calls: int) -> None:
        """Sets the block's size, and refills the caches after another arm's block."""
        self._wall.calls_per_block = calls  # A graph keeps the size that it was captured with.
        if self._settings.min_time and self._wall.call_s < _LONGEST_REFILLING_CALL_S:
            if self._before_each:
                self._before_each()
            self._call()  # It refills the caches that the other arm has used.

    def figures(self, samples: list[float]) -> Reply:
        """Returns the columns about time. On a GPU it also measures with the other clock."""
        median = statistics.median(samples)
        figures: Reply = {
            "first_call_s": self._wall.first_call_s,
            "timer": "wall",
            "wall_s": median,
            "calls_per_block": self.blocks.calls_per_block,
        }
        if not self._make_clock:
            return figures
        if self._device:
            figures |= {"timer": "device", "wall_s": self._wall_s, "device_s": median}
        else:
            try:
                self._device = self._device_timer(median)
                figures["device_s"] = self._briefly(self._device)
            except RuntimeError as error:  # A failed capture can leave torch unable to go on.
                print(f"The device time could not be measured: {error}")
                return figures | {"cold_l2": self._settings.cold_l2}
        return figures | {"device_method": self._device.method, "cold_l2": self._settings.cold_l2}

    def _device_timer(self, wall_s: float) -> DeviceClock:
        assert self._make_clock
        return self._make_clock(
            self._call, self._before_each, wall_s, may_capture=self._may_capture
        )

    def _briefly(self, blocks: Blocks) -> float:
        seconds = self._settings.min_time * _SHARE_FOR_OTHER_FIGURE
        return statistics.median(take_samples(blocks, seconds))
