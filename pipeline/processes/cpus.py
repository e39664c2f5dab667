"""The CPUs that this job was given, which on a cluster are fewer than the node's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from pipeline.processes.cgroups import own_groups


def usable_cpus(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Return the least of the affinity mask, any cgroup's quota, and Slurm's grant, which may not be enforced."""
    limits = [len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(cgroups, membership))]
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if granted.isdecimal():
        limits.append(int(granted))
    return max(1, min(limits))


def _quotas(cgroups: Path, membership: Path) -> Iterator[float]:
    for controllers, group in own_groups(membership):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for mount in _cpu_mounts(cgroups, controllers):
            paths = [mount / group / file for file in files]
            if all(os.access(path, os.R_OK) for path in paths):
                quota, period = " ".join(path.read_text() for path in paths).split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)


def _cpu_mounts(cgroups: Path, controllers: str) -> list[Path]:
    """Return the folders in which the hierarchy of these controllers may hold a CPU quota."""
    if not controllers:
        return [cgroups]
    if "cpu" not in controllers.split(","):
        return []
    # The folder's name need not list the controllers as the kernel does: `cpuacct,cpu` is mounted at `cpu,cpuacct`.
    return [mount for mount in cgroups.glob("*cpu*") if "cpu" in mount.name.split(",")]
