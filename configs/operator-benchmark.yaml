# yaml-language-server: $schema=../docs/spec.schema.json
# Files written for PyTorch's operator_benchmark bring their own cases. Try it with `--tag short`.
name: operator-benchmark
benchmark:
  operator_benchmark: pt/*_test.py
devices: [cpu, cuda]
measure:
  min_time: 0.05
