"""Looking at a running binary through /proc. Where there is none, nothing is seen."""

import contextlib
import os
import re
import threading
import time
from pathlib import Path

from sweeps.adapters.google_benchmark.crowding import Crowding, Look

_PROC = Path("/proc")
_PEAK_KIB = re.compile(rb"VmHWM:\s*(\d+)")


class Watch:
    """Follows a process and its descendants from a thread, between `start` and `stop`."""

    def __init__(self, interval_s: float, device_files: tuple[str, ...]) -> None:
        self.cpus: set[int] = set()
        self.peak_bytes = 0
        self.opened_gpu = False
        self.crowding = Crowding()
        self._interval_s = interval_s
        self._device_files = device_files
        self._known = _all_processes()
        self._ours: set[int] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_looking, daemon=True)

    def start(self, pid: int) -> None:
        self._ours.add(pid)
        self._look()  # However soon it exits, its affinity is read once.
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_looking(self) -> None:
        while not self._stopping.wait(self._interval_s):
            self._look()

    def _look(self) -> None:
        self._find_descendants()
        look = Look()
        for pid in self._ours:
            with contextlib.suppress(OSError):  # It can exit at any moment.
                self._look_at_process(pid, look)
        self.crowding.add(look)

    def _find_descendants(self) -> None:
        present = _all_processes()
        self._ours &= present
        for pid in sorted(present - self._known):
            with contextlib.suppress(OSError):
                if int(_stat(f"/proc/{pid}")[1]) in self._ours:
                    self._ours.add(pid)
        self._known = present

    def _look_at_process(self, pid: int, look: Look) -> None:
        for thread in map(int, _names_in(f"/proc/{pid}/task")):
            with contextlib.suppress(OSError):
                self.cpus |= os.sched_getaffinity(thread)
                folder = f"/proc/{pid}/task/{thread}"
                stat = _stat(folder)
                look.thread_cpu_s[pid, thread] = _thread_cpu_s(folder, stat)
                if stat[0] == b"R":
                    look.runnable.append((pid, thread))
        look.process_cpu_s[pid] = time.clock_gettime(_cpu_clock_of(pid))
        # The `ru_maxrss` of a child starts from its parent's, which here includes torch.
        if peak := _PEAK_KIB.search(_read(f"/proc/{pid}/status")):
            self.peak_bytes = max(self.peak_bytes, int(peak[1]) * 1024)
        if self._device_files and not self.opened_gpu:
            files = (_PROC / str(pid) / "fd").iterdir()
            self.opened_gpu = any(
                str(file.readlink()).startswith(self._device_files) for file in files
            )


def _all_processes() -> set[int]:
    return {int(name) for name in _names_in("/proc") if name.isdigit()} if _PROC.is_dir() else set()


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder)  # noqa: PTH208  (A look takes its time from the binary's core.)


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)


def _stat(folder: str) -> list[bytes]:
    """The fields from the state onward. The name before them can hold anything."""
    return _read(f"{folder}/stat").rpartition(b")")[2].split()


def _thread_cpu_s(folder: str, stat: list[bytes]) -> float:
    try:
        return int(_read(f"{folder}/schedstat").split()[0]) / 1e9
    except FileNotFoundError:  # Some kernels are built without it. Ticks are much coarser.
        return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def _cpu_clock_of(pid: int) -> int:
    """What clock_getcpuclockid(3) returns. This clock includes threads that have exited."""
    return ~pid << 3 | 2
