# yaml-language-server: $schema=../docs/spec.schema.json
# c = a + b, eagerly and as a parallel loop from torch.compile, which needs a C++ compiler.
name: parallel_add
benchmark: parallel_add
cases:
  - grid:
      elements: [4096, 65_536, 1_048_576, 16_777_216]
      compile: [false, true]

  # The case of PyTorch's C++ benchmark.
  - tags: [original]
    rows:
      - {elements: 65_536, compile: true}
    where: threads == 4
threads: [1, 2, 4, 8]
measure:
  timeout: 300    # Compiling with an empty cache is slow on a busy node.
