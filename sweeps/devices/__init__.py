"""The registry of devices. The driver reads the entries, and only trials load the classes."""

from __future__ import annotations

import functools
import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sweeps.devices.base import Device


class DeviceEntry(NamedTuple):
    implementation: str  # a `Device`, as module:class
    unit: str  # what messages call one of them
    ray_resource: str | None = None  # A task asks Ray for one of these, beside its cores.


# A key is what a spec lists under `devices`, and must be torch's name for the device.
DEVICES = {
    "cpu": DeviceEntry("sweeps.devices.cpu:Cpu", "core"),
    "cuda": DeviceEntry("sweeps.devices.cuda:Cuda", "GPU", "GPU"),
}


@functools.cache
def get_device(name: str) -> Device:
    device: Device = pkgutil.resolve_name(DEVICES[name].implementation)()
    return device


def show_only(device: str, selector: str | None) -> None:
    """Hides other devices' cards from this process and, given a selector, this one's others."""
    for name in DEVICES:
        if name != device or selector is not None:
            get_device(name).show_only(selector if name == device else None)
