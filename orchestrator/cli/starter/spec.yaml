name: matmul
benchmark: bench.py:matmul    # file:function, relative to this file

cases:
  - grid:                     # every combination
      size: [32, 128, 512]
      dtype: [float32, float64]

devices: [cpu]                # add cuda for GPUs
threads: [1]

# To ask "is my change faster?", name two builds. The first is the baseline.
# arms:
#   main: {python: ../main/.venv}
#   mine: {python: .venv}
