# yaml-language-server: $schema=../docs/spec.schema.json
# Operators with no Python file. A mapping with `shape` is a tensor, and `$name` is a param.
name: op
benchmark: op
cases:
  # Two tensors in one fuzzed layout, and a third that broadcasts along its last axis.
  - tags: [fuzzed]
    rows:
      - {fn: torch.add, args: [$x, $x], kwargs: {alpha: 2}}
      - {fn: torch.mul, args: [$x, {shape: [$x.shape.-1]}]}
      - {fn: torch.Tensor.sum, args: [$x, 0], kwargs: {dtype: float64}}
    fuzz:
      samples: 3
      params:
        x:
          tensor: {dimensions: [2, 3], sizes: [8, 1024], steps: [1, 2], elements: [4096, 262_144]}

  # Sizes that several tensors share.
  - tags: [fuzzed]
    rows:
      - {fn: torch.ops.aten.mm.default, args: [{shape: [128, $k]}, {shape: [$k, 64]}]}
    grid:
      dtype: [float32, bfloat16]
    fuzz:
      samples: 2
      params:
        k: {loguniform: [16, 1024]}

  - tags: [fixed]
    rows:
      - {fn: torch.cat, args: [[{shape: [64, 256]}, {shape: [192, 256]}]]}
      - {fn: torch.hstack, args: [{shape: [64, 64], count: 8}]}
      - fn: torch.index_select
        args: [{shape: [1000, 64]}, 0, {shape: [256], dtype: int64, range: [0, 1000]}]
      - {fn: torch.Tensor.to, args: [{shape: [256, 256]}, torch.float16]}
      - {fn: torch.topk, args: [{shape: [64, 1024]}, 8]}
      - {fn: torch.Tensor.log_, args: [{shape: [65_536], range: [0.5, 2]}]}
      - {fn: torch.nn.functional.dropout, args: [{shape: [65_536]}]}

  # Compiling needs a C++ compiler on the CPU, and Triton on a GPU.
  - tags: [modes]
    rows:
      - {fn: torch.nn.functional.gelu, args: [{shape: [256, 1024]}]}
    grid:
      backward: [false, true]
      compile: [false, true]
devices: [cpu, cuda]
measure:
  min_time: 0.05
  timeout: 300
