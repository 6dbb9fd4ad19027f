"""Device time beside torch's Timer, triton's do_bench and the profiler, and a GPU trial's cost.

python -m tests.performance.gpu_timers
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.benchmark import Timer

from tests.support.project import Project

SHAPES = {
    "add": [65536],
    "stack": [512, 512, 2],
    "fft 1-D": [4096],
    "fft 2-D": [1024, 1024],
    "fft 3-D": [256, 256, 256],
}


def bench(name, device, copy=0):
    x, y = (torch.randn(SHAPES[name], device=device) for _ in range(2))
    if name == "add":
        return lambda: x + y
    return (lambda: torch.stack([x, y])) if name == "stack" else lambda: torch.fft.fftn(x)


def kernel_time(call, calls=100):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
    kernels = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    return sum(event.device_time for event in kernels) / calls / 1e6


def sweep(cases, measure):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        source = Path(__file__).read_text()
        code = "import torch\n" + source[source.index("SHAPES =") : source.index("def kernel_time")]
        project.define(code, measure, cases=[{"grid": cases}], devices=["cuda"])
        start = time.perf_counter()
        project.submit()
        return project.rows(), time.perf_counter() - start


def compare_timers():
    from triton.testing import do_bench

    rows, _ = sweep({"name": list(SHAPES)}, {"rounds": 3, "min_time": 0.1, "warmup": 0.02})
    print("| Case (µs) | Timer | do_bench | Profiler | sweep wall | sweep device | Method | Met |")
    print("|---|--:|--:|--:|--:|--:|---|---|")
    for name in SHAPES:
        ours = [row for row in rows if row["param_name"] == name]
        wall, device = (statistics.median(r[key] for r in ours) for key in ("wall_s", "device_s"))
        call = bench(name, "cuda")
        timer = Timer("call()", globals={"call": call}).blocked_autorange().median
        cold = do_bench(call, return_mode="median") / 1e3
        kernel = kernel_time(call)
        times = " | ".join(f"{each * 1e6:.3g}" for each in (timer, cold, kernel, wall, device))
        met = abs(device - kernel) <= max(0.1 * kernel, 0.5e-6)
        print(f"| {name} | {times} | {ours[0]['device_method']} | {met} |")


def compare_trial_cost():
    once = {"rounds": 1, "min_time": 0, "warmup": 0}
    few, many = (sweep({"name": ["fft 1-D"], "copy": [*range(n)]}, once)[1] for n in (4, 24))
    script = "import torch; torch.fft.fftn(torch.randn(4096, device='cuda')).sum().item()"
    start = time.perf_counter()
    for _ in range(3):
        subprocess.run([sys.executable, "-c", script], check=True)
    fresh, forked = (time.perf_counter() - start) / 3, (many - few) / 20
    print(f"A trial: {forked:.2f} s. An interpreter: {fresh:.2f} s ({fresh / forked:.1f}x).")


if __name__ == "__main__":
    if torch.cuda.device_count() != 1:
        sys.exit("This needs exactly one visible GPU; choose it with CUDA_VISIBLE_DEVICES.")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    compare_timers()
    compare_trial_cost()
