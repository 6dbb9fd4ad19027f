benchmark: bench.py:bench
cases:
  - grid: {kind: [steady, slows, gains, fails, skips, waits]}
measure: {rounds: 3, min_time: 0.02, packing: always}
