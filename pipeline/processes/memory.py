"""The memory that this job was given, which on a cluster is less than the node's."""

import os
from collections.abc import Iterator
from pathlib import Path

from pipeline.processes.cgroups import own_groups

_MIB = 2**20


def usable_memory(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Return the least, in bytes, of the node's memory, any cgroup's limit, and Slurm's grant on this node."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_limits(cgroups, membership), *filter(None, [_slurm_grant()])])


def _slurm_grant() -> int:
    """Return the bytes of --mem or --mem-per-cpu, or 0."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(name, "")).isdecimal() else 0
        for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) * _MIB


def _limits(cgroups: Path, membership: Path) -> Iterator[int]:
    for controllers, group in own_groups(membership):
        if controllers in ("", "memory"):
            path = cgroups / controllers / group / ("memory.limit_in_bytes" if controllers else "memory.max")
            if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdecimal():
                yield int(limit)
