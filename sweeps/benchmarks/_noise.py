"""The fixed work with which `sweep doctor` measures a node's noise."""

from collections.abc import Callable

import torch


def small_matmul() -> Callable[[], torch.Tensor]:
    a, b, out = torch.randn(3, 64, 64)
    return lambda: torch.mm(a, b, out=out)
