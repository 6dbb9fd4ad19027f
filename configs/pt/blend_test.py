"""Ways to combine two matrices, in the form of PyTorch's operator benchmarks."""

import operator_benchmark as op_bench
import torch

SHORT = op_bench.config_list(
    attr_names=["rows", "columns"],
    attrs=[[16, 16], [256, 64]],
    cross_product_configs={"device": ["cpu", "cuda"], "dtype": [torch.float32]},
    tags=["short"],
)
LONG = op_bench.cross_product_configs(
    rows=[1024],
    columns=[1024],
    device=["cpu", "cuda"],
    dtype=[torch.float32, torch.bfloat16],
    tags=["long"],
)
OPS = op_bench.op_list(
    attr_names=["op_name", "op_func"],
    attrs=[["hypot", torch.hypot], ["lerp", lambda start, end: torch.lerp(start, end, 0.25)]],
)


class Blend(op_bench.TorchBenchmarkBase):
    def init(self, rows, columns, device, dtype, op_func):
        self.blend = op_func
        self.inputs = {
            side: torch.rand(
                rows, columns, device=device, dtype=dtype, requires_grad=self.auto_set()
            )
            for side in ("left", "right")
        }

    def forward(self, left, right):
        return self.blend(left, right)

    def get_memory_traffic_bytes(self):
        return 3 * self.inputs["left"].nbytes


op_bench.generate_pt_tests_from_op_list(OPS, SHORT + LONG, Blend)
op_bench.generate_pt_gradient_tests_from_op_list(OPS, SHORT, Blend)

if __name__ == "__main__":
    op_bench.benchmark_runner.main()
