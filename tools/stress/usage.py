"""The resources that processes hold, and whether they grow."""

import statistics
from collections.abc import Callable, Mapping, Sequence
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
    """How much of one resource the processes of one role held, early and late in a test."""

    role: str
    figure: str
    early: float
    late: float
    grows: bool


def usage_of(process: psutil.Process) -> Usage:
    memory = process.memory_info()
    # Pages of files are left out, because the kernel takes and returns them as other programs come and go.
    private_mib = (memory.rss - memory.shared) / 2**20
    return Usage(
        memory_mib=private_mib,
        descriptors=process.num_fds(),
        threads=process.num_threads(),
        mappings=len(mappings_of(process)),
        shared_mappings=len(shared_mappings_of(process)),
    )


def sample(main: psutil.Process) -> Sample:
    """Return the usage of `main` and its descendants, summed by role."""
    found: dict[str, list[Usage]] = {}
    with suppress(psutil.NoSuchProcess):
        for process in [main, *main.children(recursive=True)]:
            with suppress(psutil.Error):
                usage = usage_of(process)
                role = "main" if process is main else role_of(process)
                found.setdefault(role or "other", []).append(usage)
    return {role: _combine(usages, sum) for role, usages in found.items()}


def trends(samples: Sequence[Sample]) -> list[Trend]:
    """Compare the medians of the second fifth of the samples with those of the last. The first fifth is the warm-up."""
    fifth = len(samples) // FEWEST_SAMPLES
    found = []
    for role in dict.fromkeys(role for each in samples for role in each):
        early = _median(samples[fifth : 2 * fifth], role)
        late = _median(samples[-fifth:], role)
        for title, before, after, slack, share in zip(_TITLES, early, late, _SLACK, _SHARE, strict=True):
            found.append(Trend(role, title, before, after, grows=after > before * (1 + share) + slack))
    return found


def _median(samples: Sequence[Sample], role: str) -> Usage:
    usages = [each.get(role, Usage(0, 0, 0, 0, 0)) for each in samples]
    return _combine(usages, statistics.median)


def _combine(usages: Sequence[Usage], reduce: Callable[[list[float]], float]) -> Usage:
    """Apply `reduce` to each field of `usages`."""
    return Usage(**{name: reduce([getattr(usage, name) for usage in usages]) for name in Usage._fields})
