"""What a node finds out before the sweep: whether the benchmark loads, and which GPUs it has."""

from __future__ import annotations

import inspect

from sweeps.harness.gpu import list_gpus
from sweeps.harness.loading import adapter, load_benchmark
from sweeps.harness.protocol import Message, Target
from sweeps.harness.software import module_digest


def probe(target: Target, *, gpus: bool) -> Message:
    if target.lists_its_cases:
        found: Message = {
            "cases": adapter(target).list_cases(target),
            "accepted": None,
            "required": [],
        }
    else:
        found = _signature(target)
    return {**found, "gpus": list_gpus() if gpus else [], "module_digest": module_digest(target)}


def _signature(target: Target) -> Message:
    parameters = inspect.signature(load_benchmark(target)).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    return {
        "accepted": None if takes_any else [p.name for p in named],
        "required": [p.name for p in named if p.default is p.empty],
    }
