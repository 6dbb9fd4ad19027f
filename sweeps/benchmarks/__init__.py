"""The built-in benchmarks. Module `x` holds the function `x`, which a spec names as `x`."""
