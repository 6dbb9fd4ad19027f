"""The limits that control groups (v1 or v2) put on this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def cpu_quota(root: Path = Path("/")) -> float | None:
    """The tightest quota on this process or an ancestor, in CPUs."""
    quotas = []
    for folder in _folders("cpu", root):
        with contextlib.suppress(OSError, ValueError):  # ValueError: "max"
            quota, period = (folder / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with contextlib.suppress(OSError):
            quota = (folder / "cpu.cfs_quota_us").read_text()
            quotas.append(int(quota) / int((folder / "cpu.cfs_period_us").read_text()))
    return min((quota for quota in quotas if quota > 0), default=None)


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's group and its ancestors, in each hierarchy that may have the controller."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            relative = Path(group.lstrip("/"))
            yield from (mount / part for part in (relative, *relative.parents))
