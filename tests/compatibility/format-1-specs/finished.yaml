benchmark: bench.py:bench
cases:
  - rows:
      - {kind: steady, shape: [2, 3], scale: 0.5, note: größe, options: {fused: true}}
      - {kind: slows}
    tags: [short]
  - grid: {kind: [fails, skips]}
  - rows: [{kind: steady}]
    where: device == 'cuda'
devices: [cpu, cuda]
measure: {rounds: 2, min_time: 0.02}
