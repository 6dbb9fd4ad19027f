"""An operator with its arguments, forward and backward."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from sweeps.benchmarks._arguments import map_leaves
from sweeps.harness.tensors import named_tensors


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    upstream: list[torch.Tensor] | None = None  # for a backward pass, the outputs' gradients

    def inputs(self) -> dict[str, torch.Tensor]:
        """The tensors that it reads, which `out` is not among."""
        read = {name: value for name, value in self.kwargs.items() if name != "out"}
        return dict(named_tensors({"args": self.args, **read, "upstream": self.upstream}))

    def map(self, change: Callable[[Any], Any]) -> Operation:
        args, kwargs, upstream = map_leaves(change, [self.args, self.kwargs, self.upstream])
        return replace(self, args=args, kwargs=kwargs, upstream=upstream)

    def forward(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def prepare(self) -> Callable[[], Any]:
        """The call to time. For a backward pass, this runs the forward one."""
        function, args, kwargs, upstream = self.function, self.args, self.kwargs, self.upstream
        if upstream is None:
            return lambda: function(*args, **kwargs)
        outputs = differentiable(self.forward())
        leaves = differentiable(self.inputs())
        # Unlike `backward`, this adds no time for accumulating into `.grad`.
        return lambda: torch.autograd.grad(
            outputs, leaves, upstream, retain_graph=True, materialize_grads=True
        )


def differentiable(value: Any) -> list[torch.Tensor]:
    return [tensor for _, tensor in named_tensors(value) if tensor.requires_grad]
