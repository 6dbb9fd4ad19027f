benchmark: bench.py:bench
cases:
  - grid: {kind: [slows, gains, steady, fails, skips]}
arms:
  before: {}
  after: {env: {PATCHED: "1"}}
measure: {rounds: 3, max_rounds: 3, min_time: 0.02, margin: 0.3}
