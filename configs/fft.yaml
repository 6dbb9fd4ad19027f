# yaml-language-server: $schema=../docs/spec.schema.json
# The operations of fft-full.yaml on smaller tensors: about three minutes on two cores.
name: fft
benchmark: fft
cases:
  # Sizes of the form 2^a 3^b 5^c, which measure torch's code around the FFT library.
  - &regular
    tags: [regular]
    rows:
      - {op: fftn, dtype: float32}
      - {op: fftn, dtype: complex64}
      - {op: ifftn, dtype: complex64}
      - {op: rfftn, dtype: float32}
      - {op: irfftn, dtype: complex64}
    grid:
      dim: [null, [0], [1], [2], [0, 1], [0, 2]]   # null transforms every axis
    where: dim == null or (len(dim) < len(x.shape) and max(dim) < len(x.shape))
    fuzz:
      samples: 4
      params:
        x:
          tensor: &layout
            dimensions: {choice: [1, 2, 3], weights: [0.3, 0.4, 0.3]}
            sizes: [16, 8192]
            steps: {choice: [1, 2, 4, 8, 16], weights: [0.8, 0.06, 0.06, 0.04, 0.04]}
            probability_contiguous: 0.75
            elements: [4096, 262_144]
            max_bytes: 32 MiB

  # Sizes with large prime factors, which measure the library itself.
  - <<: *regular
    tags: [awkward]
    fuzz:
      samples: 2
      params:
        x:
          tensor: {<<: *layout, dimensions: [1, 2], probability_regular: 0}
devices: [cpu, cuda]
threads: [1, 2]
measure:
  min_time: 0.05
