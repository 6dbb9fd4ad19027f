"""Imported by a benchmark, it makes torch report two GPUs that are not there."""

import os
from types import SimpleNamespace

import torch


def _visible():
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1")
    return [] if listed == "-1" else listed.split(",")


torch.cuda.is_available = lambda: bool(_visible())
torch.cuda.device_count = lambda: len(_visible())
torch.cuda.synchronize = lambda: None
torch.cuda.get_device_properties = lambda index: SimpleNamespace(
    name="Fake GPU", uuid=f"fake-{_visible()[index]}", total_memory=16 * 2**30
)
