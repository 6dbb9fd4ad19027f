benchmark: bench.py:bench
cases:
  - grid: {kind: [slows, gains, steady]}
measure: {rounds: 2, min_time: 0.02}
