# yaml-language-server: $schema=../docs/spec.schema.json
# fftn of real input: converted and sent through the complex kernel, or through the real-to-complex
# kernel with the other half filled in by symmetry. `sweep compare` says which wins where.
name: fft-r2c
benchmark: fft_r2c
cases:
  - grid:
      dim: [null, [0], [-1]]    # null transforms every axis
    where: dim == null or len(x.shape) > 1
    fuzz:
      samples: 20
      params:
        x:
          tensor:
            dimensions: {choice: [1, 2, 3], weights: [0.2, 0.4, 0.4]}
            sizes: [4, 8192]
            probability_regular: 0.6
            steps: {choice: [1, 2, 4], weights: [0.8, 0.1, 0.1]}
            probability_contiguous: 0.6
            elements: [1024, 262_144]
            max_bytes: 32 MiB
arms:
  c2c: {params: {kernel: c2c}}
  r2c: {params: {kernel: r2c}}
measure:
  min_time: 0.05
