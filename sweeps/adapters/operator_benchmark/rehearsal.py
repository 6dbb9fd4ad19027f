"""Running `init` only to learn a case's names, which takes no memory and no GPU if possible."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from sweeps.adapters.operator_benchmark.registration import Registration
from sweeps.devices import DEVICES, get_device

# These have no meta kernel, and the float tensor serves as well for learning a name.
_QUANTIZERS = (torch.quantize_per_tensor, torch.quantize_per_channel)


def rehearse(registration: Registration) -> dict[str, str]:
    """The name of each pass, from the cheapest place where `init` succeeds."""
    device = registration.device
    is_here = device in DEVICES and get_device(device).is_available()
    places = ["meta", *["cpu"] * (device != "cpu"), *[None] * is_here]
    names = {"backward" if registration.backward else "forward": registration.cls.__name__}
    for place in places:
        with contextlib.suppress(Exception, SystemExit), contextlib.ExitStack() as stack:
            if place:
                stack.enter_context(torch.device(place))
                stack.enter_context(_Redirect(device, place))
            benchmark = registration.new_benchmark("bwdall")
            try:
                registration.init(benchmark)
            finally:
                names = registration.names_by_pass(benchmark)
            return names
    # The trial will report the error. A node without the device leaves the case to one that has it.
    return names if is_here else {}


class _Redirect(TorchFunctionMode):
    """Sends to `place` whatever asks for `device` by name."""

    def __init__(self, device: str, place: str) -> None:
        super().__init__()
        self._device = device
        self._place = place

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.cuda:
            return args[0].to(self._place)
        if self._place == "meta" and func in _QUANTIZERS and args:
            return args[0]
        named = {name: self._moved(value) for name, value in (kwargs or {}).items()}
        return func(*map(self._moved, args), **named)

    def _moved(self, value: Any) -> Any:
        if isinstance(value, str | torch.device) and str(value).partition(":")[0] == self._device:
            return self._place
        return value
