"""What processes hold, and whether it grows."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from stress.launch import mappings_of, role_of, shared_mappings_of

FEWEST_SAMPLES = 5


class Usage(NamedTuple):
    memory_mib: float
    descriptors: float
    threads: float
    mappings: float
    shared_mappings: float


Sample = Mapping[str, Usage]  # by role, summed over its processes

_TITLES = ("private memory, MiB", "descriptors", "threads", "mappings", "mappings of /dev/shm")
# Allocators settle in steps, so memory and its mappings may grow by a share. Half a count lets a median wobble.
_SLACK = Usage(memory_mib=2, descriptors=0.5, threads=0.5, mappings=8, shared_mappings=0.5)
_SHARE = Usage(memory_mib=0.03, descriptors=0, threads=0, mappings=0.01, shared_mappings=0)


class Trend(NamedTuple):
    role: str
    figure: str
    early: float
    late: float
    grows: bool


def usage_of(process: psutil.Process) -> Usage:
    memory = process.memory_info()
    # Less the pages of files, which the kernel takes and gives back as other programs come and go.
    private_mib = (memory.rss - memory.shared) / 2**20
    mappings = len(mappings_of(process)), len(shared_mappings_of(process))
    return Usage(private_mib, process.num_fds(), process.num_threads(), *mappings)


def sample(main: psutil.Process) -> Sample:
    found: dict[str, list[Usage]] = {}
    with suppress(psutil.NoSuchProcess):
        for process in [main, *main.children(recursive=True)]:
            with suppress(psutil.Error):
                usage = usage_of(process)
                found.setdefault("main" if process is main else role_of(process) or "other", []).append(usage)
    return {role: Usage(*map(sum, zip(*usages, strict=True))) for role, usages in found.items()}


def trends(samples: Sequence[Sample]) -> list[Trend]:
    """The medians of the second fifth and of the last. The first fifth is the warm-up."""
    fifth = len(samples) // FEWEST_SAMPLES
    found = []
    for role in dict.fromkeys(role for each in samples for role in each):
        early, late = (_median(window, role) for window in (samples[fifth : 2 * fifth], samples[-fifth:]))
        for title, before, after, slack, share in zip(_TITLES, early, late, _SLACK, _SHARE, strict=True):
            found.append(Trend(role, title, before, after, after > before * (1 + share) + slack))
    return found


def _median(samples: Sequence[Sample], role: str) -> Usage:
    usages = [each.get(role, Usage(0, 0, 0, 0, 0)) for each in samples]
    return Usage(*map(statistics.median, zip(*usages, strict=True)))
