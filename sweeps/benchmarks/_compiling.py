"""`torch.compile`, set up so that its result can be timed."""

from collections.abc import Callable
from typing import Any

import torch


def compile_for_timing(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`options` are Inductor's. The work is done by the first call, or that call fails."""
    # Imported here, since an eager case should not wait seconds for them.
    from torch._functorch import config as autograd_config
    from torch._inductor import config

    # With more, Inductor starts pools of workers that live on beside the timed calls.
    config.compile_threads = 1
    # A backward pass that overwrites what the forward pass saved could run only once.
    autograd_config.donated_buffer = False
    # Naming the count puts it in the kernel, and in the key of the disk cache.
    options["cpp.threads"] = torch.get_num_threads()
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)
