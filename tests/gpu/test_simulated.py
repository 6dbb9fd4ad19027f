"""The GPU paths' logic, against a simulated stream and a stand-in for NVIDIA's library."""

import shutil
import subprocess

import pytest
import torch

from sweeps.devices.cuda.timing import DeviceTimer
from tests.support import fake_gpu, fake_gpu_path

KERNEL_S = 2e-6


def quick():
    fake_gpu.launch(KERNEL_S)


def refuses_capture():
    if fake_gpu.is_capturing():
        raise RuntimeError("not while capturing")
    quick()


def escapes_capture():
    fake_gpu.launch(KERNEL_S, escapes_capture=True)


def slow_to_launch():
    for _ in range(40):
        fake_gpu.launch(KERNEL_S / 40)


def waits_for_the_gpu():
    quick()
    fake_gpu.synchronize()


@pytest.fixture
def simulated(monkeypatch):
    for name, replacement in fake_gpu.REPLACEMENTS.items():
        monkeypatch.setattr(torch.cuda, name, replacement)


@pytest.mark.usefixtures("simulated")
@pytest.mark.parametrize(
    ("call", "method"),
    [
        (quick, "cuda_graph"),
        (slow_to_launch, "cuda_graph"),
        (refuses_capture, "events"),
        (escapes_capture, "events"),
    ],
)
@pytest.mark.parametrize("before_each", [None, lambda: fake_gpu.launch(1e-4)], ids=["warm", "cold"])
def test_device_time_leaves_out_launches_and_set_up(call, method, before_each):
    timer = DeviceTimer(call, before_each, wall_s=fake_gpu.LAUNCH_S)
    assert (timer.method, timer.block()) == (method, pytest.approx(KERNEL_S, rel=0.01))


@pytest.mark.usefixtures("simulated")
@pytest.mark.parametrize("call", [quick, refuses_capture])
def test_a_blocks_size_does_not_follow_the_time_on_the_host(call):
    sizes = {DeviceTimer(call, None, wall_s).calls_per_block for wall_s in (10e-6, 50e-6, 200e-6)}
    assert len(sizes) == 1


@pytest.mark.usefixtures("simulated")
def test_a_call_that_waits_for_the_gpu_is_named_as_including_host_time():
    timer = DeviceTimer(waits_for_the_gpu, None, wall_s=fake_gpu.LAUNCH_S)
    assert timer.method == "events_unblocked"
    assert timer.block() > fake_gpu.LAUNCH_S


NVML = """
    #include <string.h>
    int nvmlInit_v2(void) { return 0; }
    int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "555.1"); return 0; }
    int nvmlDeviceGetHandleByUUID(char *uuid, void **card) { return strcmp(uuid, "GPU-fake-0"); }
    int nvmlDeviceGetClockInfo(void *card, int clock, int *mhz) { *mhz = 1000 * clock; return 0; }
    int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, long *why) { *why = 5; return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_gpu_row_has_both_times_and_the_cards_state(project):
    shutil.copy(fake_gpu_path, project.folder)
    library = project.folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-o", library, project.write("nvml.c", NVML)], check=True)
    code = "import fake_gpu\ndef bench(): return lambda: fake_gpu.launch(0.25)"
    project.define(code, devices=["cuda"], env={"LD_LIBRARY_PATH": str(project.folder)})
    project.submit()
    project.submit("--set", "measure.gpu_time=device")
    by_wall, by_device = sorted(project.rows(), key=lambda row: row["started_at"])
    assert (by_wall["timer"], by_wall["median_s"]) == ("wall", by_wall["wall_s"])
    assert (by_device["timer"], by_device["median_s"]) == ("device", by_device["device_s"])
    for row in (by_wall, by_device):
        assert (row["device_s"], row["device_method"]) == (pytest.approx(0.25), "cuda_graph")
        assert row["wall_s"] < 0.1
        assert (row["gpu_name"], row["gpu_uuid"], row["gpu_driver"]) == (
            "Fake GPU",
            "fake-0",
            "555.1",
        )
        assert (row["gpu_clock_mhz"], row["gpu_throttling"]) == (1000, ["power_cap"])
        assert "throttled" in row["flags"]
