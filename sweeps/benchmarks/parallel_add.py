"""`c = a + b`, eagerly or as a parallel loop that `torch.compile` generates."""

from collections.abc import Callable
from typing import Any

import torch

from sweeps import Workload
from sweeps.benchmarks._compiling import compile_for_timing
from sweeps.benchmarks._params import check_counts, check_flags

_SEED = 0x12345678
_TOLERANCE = 1e-5


def parallel_add(elements: int, device: str, compile: bool = False) -> Workload:
    check_counts(elements=elements)
    check_flags(compile=compile)
    generator = torch.Generator(device).manual_seed(_SEED)
    a, b = (torch.rand(elements, generator=generator, device=device) for _ in range(2))
    c = torch.zeros_like(a)
    add: Callable[..., torch.Tensor] = _add

    def generate_loop() -> None:
        nonlocal add
        # Left alone, Inductor keeps a short loop on one thread.
        add = compile_for_timing(_add, **{"cpp.min_chunk_size": 0})
        _check_loop_is_parallel(lambda: add(a, b, c), device)

    return Workload(
        lambda: add(a, b, c),
        inputs={"a": a, "b": b},
        reference=lambda: a.cpu().double() + b.cpu().double(),
        tolerance=_TOLERANCE,
        counters={"tasks": elements},
        compile=generate_loop if compile else None,
    )


def _add(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    return torch.add(a, b, out=c)


def _check_loop_is_parallel(first_call: Callable[[], Any], device: str) -> None:
    """Reads the code that the call runs, whether it is new or comes from the cache."""
    from torch._inductor.utils import run_and_get_code

    code = "".join(run_and_get_code(first_call)[1])
    threads = torch.get_num_threads()
    is_parallel = f"omp parallel num_threads({threads})" in code and "omp for" in code
    if device == "cpu" and threads > 1 and not is_parallel:
        raise RuntimeError(f"torch.compile did not generate a parallel loop on {threads} threads")
