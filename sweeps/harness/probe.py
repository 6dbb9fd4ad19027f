"""Checks on a node that the benchmark loads, and lists its cases and the node's cards."""

import inspect

from sweeps.adapters import get_adapter
from sweeps.devices import get_device
from sweeps.harness.loading import load_benchmark
from sweeps.harness.protocol import Message, Target
from sweeps.harness.software import module_digest


def probe(target: Target, devices: list[str]) -> Message:
    found: Message = {"accepted": None, "required": []}
    if target.lists_its_cases:
        found["cases"] = get_adapter(target.kind).list_cases(target)
    else:
        found = _signature(target)
    cards = {name: get_device(name).list_cards() for name in devices}
    return {**found, "cards": cards, "module_digest": module_digest(target)}


def _signature(target: Target) -> Message:
    parameters = inspect.signature(load_benchmark(target)).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    return {
        "accepted": None if takes_any else [p.name for p in named],
        "required": [p.name for p in named if p.default is p.empty],
    }
