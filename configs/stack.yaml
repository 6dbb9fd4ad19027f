# yaml-language-server: $schema=../docs/spec.schema.json
# The 44 cases of PyTorch's own benchmark for torch.stack, and three with a layout for each tensor.
name: stack
benchmark: stack
cases:
  - tags: [static_runtime]
    rows:
      - {sizes: [20, 40], N: 5}
      - {sizes: [1, 40], N: 5}
    grid:
      dim: [0, 1, 2]

  - tags: [short]
    rows:
      - {sizes: [1, 1, 1], N: 2}
      - {sizes: [512, 512, 2], N: 2}
      - {sizes: [128, 1024, 2], N: 2}
    grid:
      dim: [0, 1, 2, 3]

  - tags: [long]
    rows:
      - {sizes: [1024, 1024, 2], N: 2}
      - {sizes: [1025, 1023, 2], N: 2}
    grid:
      dim: [0, 1, 2, 3]

  # CUDA takes another code path above four dimensions.
  - tags: [multidim]
    rows:
      - {sizes: [64, 32, 4, 16, 32], N: 2}
      - {sizes: [16, 32, 4, 16, 32], N: 8}
      - {sizes: [9, 31, 5, 15, 33], N: 17}
    grid:
      dim: [0, 1, 2, 3, 4, 5]

  # Each tensor has its own entry. torch.stack needs one shape, so they differ in memory.
  - tags: [own_sizes]
    rows:
      - sizes: [[64, 96], {shape: [64, 96], order: [1, 0]}, {shape: [64, 96], steps: [1, 2]}]
    grid:
      dim: [0, 1, 2]
devices: [cpu, cuda]
