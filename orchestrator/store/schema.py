"""The dataset's columns. docs/dataset.md says what each holds."""

import pyarrow as pa

FORMAT_VERSION = 1

_TENSOR = pa.struct(
    {
        "name": pa.string(),
        "shape": pa.list_(pa.int64()),
        "strides": pa.list_(pa.int64()),
        "dtype": pa.string(),
        "device": pa.string(),
        "contiguous": pa.bool_(),
    }
)

TRIALS = pa.schema(
    {
        # What was measured
        "run_id": pa.string(),
        "sweep": pa.string(),
        "labels": pa.map_(pa.string(), pa.string()),
        "case_id": pa.string(),
        "benchmark": pa.string(),
        "params": pa.string(),
        "tags": pa.list_(pa.string()),
        "device": pa.string(),
        "threads": pa.int64(),
        "hardware": pa.string(),
        "arm": pa.string(),
        "arm_params": pa.string(),
        "round": pa.int64(),
        "pairing": pa.string(),
        # The result
        "status": pa.string(),
        "message": pa.string(),
        "median_s": pa.float64(),
        "iqr_s": pa.float64(),
        "min_s": pa.float64(),
        "samples_s": pa.list_(pa.float64()),
        "calls_per_block": pa.int64(),
        "first_call_s": pa.float64(),
        "compile_s": pa.float64(),
        "timer": pa.string(),
        "wall_s": pa.float64(),
        "device_s": pa.float64(),
        "device_method": pa.string(),
        "cold_l2": pa.bool_(),
        "counters": pa.map_(pa.string(), pa.float64()),
        "rates": pa.map_(pa.string(), pa.float64()),
        "peak_memory_bytes": pa.int64(),
        "extra_memory_bytes": pa.int64(),
        "relative_error": pa.float64(),
        "check_s": pa.float64(),
        "flags": pa.list_(pa.string()),
        # What the trial observed
        "inputs": pa.list_(_TENSOR),
        "cpus": pa.list_(pa.int64()),
        "torch_threads": pa.int64(),
        "omp_threads": pa.int64(),
        "mkl_threads": pa.int64(),
        "alone": pa.bool_(),
        "neighbours": pa.int64(),
        "steal_s": pa.float64(),
        "preempted_s": pa.float64(),
        "involuntary_switches": pa.int64(),
        "gpu_name": pa.string(),
        "gpu_uuid": pa.string(),
        "gpu_driver": pa.string(),
        "gpu_libraries": pa.string(),
        "gpu_peak_memory_bytes": pa.int64(),
        "gpu_clock_mhz": pa.int64(),
        "gpu_memory_clock_mhz": pa.int64(),
        "gpu_throttling": pa.list_(pa.string()),
        # Where and when
        "node": pa.string(),
        "os": pa.string(),
        "python_path": pa.string(),
        "python_version": pa.string(),
        "torch_path": pa.string(),
        "torch_version": pa.string(),
        "torch_revision": pa.string(),
        "torch_digest": pa.string(),
        "module_digest": pa.string(),
        "env": pa.string(),
        "revision": pa.string(),
        "started_at": pa.timestamp("us", tz="UTC"),
        "duration_s": pa.float64(),
        "log": pa.string(),
    }
)
