"""What a file gets from `import operator_benchmark`."""

from collections.abc import Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from sweeps.adapters.operator_benchmark.base import TorchBenchmarkBase
from sweeps.adapters.operator_benchmark.configs import (
    Config,
    attr_probs,
    config_list,
    cross_product_configs,
    op_list,
    random_sample_configs,
)
from sweeps.adapters.operator_benchmark.registration import Registration

__all__ = [
    "TorchBenchmarkBase",
    "attr_probs",
    "benchmark_runner",
    "config_list",
    "cross_product_configs",
    "generate_pt_gradient_test",
    "generate_pt_gradient_tests_from_op_list",
    "generate_pt_test",
    "generate_pt_tests_from_op_list",
    "op_list",
    "random_sample_configs",
]

_Op = Mapping[str, Any]

registered: list[Registration] = []
# The sweep runs the cases, so a file that calls this outside a `__main__` guard starts nothing.
benchmark_runner = SimpleNamespace(main=lambda: None)


def _register(
    ops_list: Iterable[_Op | None], configs: Iterable[Config], pt_bench_op: Any, *, backward: bool
) -> None:
    if not (isinstance(pt_bench_op, type) and issubclass(pt_bench_op, TorchBenchmarkBase)):
        raise TypeError(f"{pt_bench_op!r} is not a subclass of TorchBenchmarkBase")
    merged = [_merge(config) for config in configs]
    for op in ops_list:
        if op is not None and not {"op_name", "op_func"} <= op.keys():
            raise ValueError(f"an op needs `op_name` and `op_func`, but has {list(op)}")
        for config in merged:
            attrs = {name: value for name, value in config.items() if name != "tags"}
            tags = (str(config["tags"]),) if "tags" in config else ()
            registered.append(Registration(pt_bench_op, op, attrs, tags, backward))


def _merge(config: Config) -> dict[str, Any]:
    if not all(isinstance(part, Mapping) for part in config):
        raise TypeError(f"a config is a sequence of dicts such as [{{'M': 8}}], not {config!r}")
    return {name: value for part in config for name, value in part.items()}


generate_pt_tests_from_op_list = partial(_register, backward=False)
generate_pt_gradient_tests_from_op_list = partial(_register, backward=True)
generate_pt_test = partial(generate_pt_tests_from_op_list, [None])
generate_pt_gradient_test = partial(generate_pt_gradient_tests_from_op_list, [None])
