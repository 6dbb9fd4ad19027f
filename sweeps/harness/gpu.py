"""GPUs as torch sees them. ROCm goes by the name `cuda` there too."""

from __future__ import annotations

import os

import torch

from sweeps.harness.protocol import Message, Request


def _visibility_variables() -> list[str]:
    """In order of precedence."""
    return ["HIP_VISIBLE_DEVICES"] * bool(torch.version.hip) + ["CUDA_VISIBLE_DEVICES"]


def list_gpus() -> list[Message]:
    """Each visible GPU, with the `selector` that makes it a process's only one."""
    listed = next(filter(None, map(os.environ.get, _visibility_variables())), None)
    gpus = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        properties = torch.cuda.get_device_properties(index)
        gpus.append(
            {
                "selector": listed.split(",")[index].strip() if listed else str(index),
                "name": properties.name,
                "uuid": str(properties.uuid),
                "memory_bytes": properties.total_memory,
            }
        )
    return gpus


def prepare(request: Request) -> None:
    """Hides every GPU but the trial's own. It works until the process first uses CUDA."""
    if request.device == "cpu" or request.gpu is not None:
        show_only(request.gpu)


def show_only(selector: str | None) -> None:
    for variable in _visibility_variables():
        os.environ[variable] = selector or "-1"
