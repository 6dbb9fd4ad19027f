"""What templates import once a trial has used `torch.compile`, so that no later one waits.

Trials are forked after this, so it must leave no thread or process behind and run no tensor
operation. It is all private to torch and only saves time, so a step that fails is left to trials.
"""

import contextlib
import importlib

from sweeps.devices import show_only

_MODULES = (
    "torch._dynamo",
    "torch._inductor.compile_fx",
    # The first compilation in a process imports these, even when its result is in the cache.
    "torch._dynamo.backends.inductor",
    "torch._dynamo.repro.after_dynamo",
    "torch._inductor.codegen.cpp",
    "torch._inductor.codegen.cpp_wrapper_cpu_array_ref",
    "torch._inductor.codegen.cuda_combined_scheduling",
    "torch._inductor.codegen.halide",
    "torch._inductor.codegen.wrapper_fxir",
    "torch.distributed.tensor.experimental",
    "torch.export._trace",
    "torch.utils.cpp_extension",
)
# Each process works these out once: a hash of torch's source, and which SIMD code builds and loads.
_MEMOIZED = {
    "torch._inductor.codecache": "torch_key",
    "torch._inductor.cpu_vec_isa": "valid_vec_isa_list",
}

show_only("cpu", None)  # These imports count the GPUs, and after that CUDA fails in a fork.
for _module in _MODULES:
    with contextlib.suppress(ImportError):
        importlib.import_module(_module)
for _module, _function in _MEMOIZED.items():
    with contextlib.suppress(Exception):  # A node with no C++ compiler ends up here.
        getattr(importlib.import_module(_module), _function)()
