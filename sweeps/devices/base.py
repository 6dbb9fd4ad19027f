"""Defines what a trial needs from a device. A subclass overrides the defaults that do not fit."""

from collections.abc import Callable
from typing import Any, Protocol

import torch

from sweeps.harness.protocol import Card, Reply
from sweeps.harness.timing import Blocks


class DeviceClock(Blocks, Protocol):
    """Times blocks by the device's own clock."""

    method: str


class Device(Protocol):
    """One kind of device. It is made before the fork, so its constructor must not start it."""

    # A binary that uses the device has a file open whose path starts with one of these.
    device_files: tuple[str, ...] = ()
    # Makes a clock from (call, before_each, wall_s, may_capture=). None leaves only wall time.
    clock: Callable[..., DeviceClock] | None = None

    def list_cards(self) -> list[Card]:
        """Returns the cards that a trial can lease. The CPU has none: its cores are leased."""
        return []

    def is_available(self) -> bool:
        return bool(self.list_cards())

    def show_only(self, selector: str | None) -> None:
        """Hides every card but this one, or with None all of them."""
        return

    def synchronize(self) -> None:
        """Waits for the work that is queued on the device."""
        return

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def random_state(self) -> torch.Tensor:
        return torch.get_rng_state()

    def count_memory(self, call: Callable[[], Any]) -> tuple[Any, int | None]:
        """Returns a call's result, and the most that it held beyond what it holds afterwards."""
        return call(), None

    def flush_buffer(self) -> torch.Tensor | None:
        """Returns a tensor that empties the device's cache when it is overwritten."""
        return None

    def describe(self, harness_bytes: int) -> Reply:
        """Returns columns about the card. It runs right after the timing."""
        return {}
