# yaml-language-server: $schema=../docs/spec.schema.json
# Every transform, precision and norm, on small tensors.
name: fft-all
benchmark: fft
cases:
  - tags: [transforms]
    rows: &transforms
      - {op: fft, dtype: complex64}
      - {op: fft2, dtype: complex64}
      - {op: fftn, dtype: complex64}
      - {op: ifft, dtype: complex64}
      - {op: ifft2, dtype: complex64}
      - {op: ifftn, dtype: complex64}
      - {op: rfft, dtype: float32}
      - {op: rfft2, dtype: float32}
      - {op: rfftn, dtype: float32}
      - {op: irfft, dtype: complex64}
      - {op: irfft2, dtype: complex64}
      - {op: irfftn, dtype: complex64}
      - {op: hfft, dtype: complex64}
      - {op: hfft2, dtype: complex64}
      - {op: hfftn, dtype: complex64}
      - {op: ihfft, dtype: float32}
      - {op: ihfft2, dtype: float32}
      - {op: ihfftn, dtype: float32}
    grid:
      x: [[16, 32, 64]]

  - tags: [layouts]
    rows: *transforms
    fuzz:
      samples: 2
      params:
        x:
          tensor:
            dimensions: [2, 3]
            sizes: [8, 512]
            probability_regular: 0.5
            steps: [1, 2]
            probability_contiguous: 0.25
            elements: [4096, 65_536]

  - tags: [dims]
    rows:
      - {op: fft, dtype: float32, dim: 0}
      - {op: rfft, dtype: float32, dim: 1}
      - {op: ifft2, dtype: complex64, dim: [0, 2]}
      - {op: rfftn, dtype: float32, dim: [2, 0]}
      - {op: irfftn, dtype: complex64, dim: [0, 1], odd: true}
      - {op: hfft, dtype: complex64, dim: -2, odd: true}
    grid:
      x: [[16, 32, 64]]

  - tags: [norms]
    grid:
      op: [fft2, ifft2, irfft2]
      dtype: [complex64]
      norm: [backward, forward, ortho]
      x: [[128, 129]]

  # Half precision is skipped on the CPU, and on cuFFT at size 96, which is no power of two.
  - tags: [precisions]
    rows:
      - {op: fft, dtype: complex32}
      - {op: fft, dtype: complex128}
      - {op: rfft, dtype: float16}
      - {op: rfft, dtype: float64}
    grid:
      x: [[256, 128], [256, 96]]
  - tags: [precisions]
    grid:
      op: [irfft]
      dtype: [complex32, complex128]
      x: [[256, 65]]

  - tags: [stft]
    rows:
      - {dtype: float32, x: [16_000], n_fft: 400, hop_length: 160}
      - {dtype: float32, x: [4, 16_000], n_fft: 512, norm: ortho}
      - {dtype: float16, x: [4, 16_000], n_fft: 512}
      - {dtype: float64, x: [4, 16_000], n_fft: 512}
      - {dtype: complex64, x: {shape: [4, 16_000], order: [1, 0]}, n_fft: 512}
    grid:
      op: [stft]
devices: [cpu, cuda]
measure:
  min_time: 0.05
