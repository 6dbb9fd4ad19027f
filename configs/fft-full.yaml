# yaml-language-server: $schema=../docs/spec.schema.json
# The full FFT sweep, with the distribution of PyTorch's own fuzzing benchmark for torch.fft.
name: fft-full
benchmark: fft
cases:
  - rows:
      - {op: fftn, dtype: float32}
      - {op: fftn, dtype: complex64}
      - {op: ifftn, dtype: complex64}
      - {op: rfftn, dtype: float32}
      - {op: irfftn, dtype: complex64}
    grid:
      dim: [null, [0], [1], [2], [0, 1], [0, 2]]   # null transforms every axis
    where: dim == null or (len(dim) < len(x.shape) and max(dim) < len(x.shape))
    fuzz:
      samples: 10
      params:
        x:
          tensor:
            dimensions: {choice: [1, 2, 3], weights: [0.3, 0.4, 0.3]}
            sizes: [16, 16384]
            regular_sizes: [18, 16384]
            probability_regular: 1    # lower it to measure the FFT library on awkward sizes
            steps: {choice: [1, 2, 4, 8, 16], weights: [0.8, 0.06, 0.06, 0.04, 0.04]}
            probability_contiguous: 0.75
            elements: [4096, 33_554_432]
            max_bytes: 2 GiB
devices: [cpu, cuda]
threads: [1, 4, 16]
measure:
  timeout: 300
