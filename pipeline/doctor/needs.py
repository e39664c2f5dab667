"""The shared memory and open files that a run would take, against what there is."""

import math
import resource
import shutil
from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.doctor.findings import Finding, Level, size_text
from pipeline.modes.interface import RunMode
from pipeline.topology.planning import Topology
from pipeline.transport.arena import SHM, Arena
from pipeline.transport.blocks import ArenaFile
from pipeline.transport.gauges import create_gauges
from pipeline.transport.ring import Doorbells, RingLayout, create_rings
from pipeline.transport.semaphores import SemaphoreAddress
from pipeline.transport.weights import create_buffers

_FILES_OF_A_RUN = 11  # the standard streams, its lock, its logs, the arena and its semaphores
_FILES_PER_WORKER = 4  # its connection, its stack dump, its guard's pipe and its gauge
_FILES_OF_AN_ACTOR = 8  # the standard streams, its connection and stack dump, the arena, its gauge and semaphores
_SPARE_FILES = 64  # for checkpoints, trackers, evaluators and a GPU's driver


class _Tally(Arena):
    """Counts what would be allocated."""

    def __init__(self) -> None:
        self.file = ArenaFile("", -1)
        self.size = 0
        self._semaphores = 0

    def semaphore(self, value: int = 0) -> SemaphoreAddress:
        return self._next_semaphore()

    def _reserve(self, size: int, cure: str) -> int:
        self.size += size
        return 0


def shared_memory_needed(
    mode: RunMode, layout: RingLayout, topology: Topology, weights: Sequence[Mapping[str, np.ndarray]]
) -> int:
    """Return the bytes that a run would take, as counted by the calls that lay one out."""
    tally = _Tally()
    workers = topology.actors + topology.predictors
    learner = tally.semaphore()
    doorbells = Doorbells(learner, learner, learner)
    create_rings(tally, layout, [(columns, doorbells) for columns in topology.columns_by_group()])
    buffers = mode.weight_buffers(topology)
    for own in weights:  # of each role
        create_buffers(tally, own, buffers)
    for _ in range(len(weights) * buffers * mode.semaphores_per_weight_buffer):
        tally.semaphore()
    create_gauges(tally, workers)
    for _ in range(workers):  # their doorbells
        tally.semaphore()
    return tally.size


def check_shared_memory(needed: int) -> Finding:
    total, _, free = shutil.disk_usage(SHM)
    if not total:  # a tmpfs with no limit
        return Finding(Level.OK, "Shared memory", f"Needs {size_text(needed)}, and {SHM} has no limit.")
    text = f"Needs {size_text(needed)} ({needed:,} bytes), and {SHM} has {size_text(free)} free."
    if needed <= free:
        return Finding(Level.OK, "Shared memory", text)
    return Finding(
        Level.PROBLEM,
        "Shared memory",
        f"{text} Enlarge it (docker run --shm-size={math.ceil(2 * needed / 2**20)}m), "
        "or lower topology.envs_per_actor, algo.rollout or algo.batch_size.",
    )


def files_needed(mode: RunMode, topology: Topology, inline: bool, files_per_env: float) -> int:
    """Return the least that the process with the most open files holds. Each mapped ring takes one."""
    workers = topology.actors + topology.predictors
    main = _FILES_OF_A_RUN + sum(map(len, topology.groups)) + len(topology.seats) * mode.weight_buffers(topology)
    actors = [len(own) + int(sum(map(len, own)) * files_per_env) for own in topology.groups]
    if inline:
        return main + sum(actors)
    return max(main + _FILES_PER_WORKER * workers, _FILES_OF_AN_ACTOR + max(actors))


def check_open_files(needed: int) -> Finding:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    text = f"Needs about {needed:,} in one process, and the limit is {soft:,}."
    if needed + _SPARE_FILES <= soft:
        return Finding(Level.OK, "Open files", text)
    wanted = 2 ** math.ceil(math.log2(needed + _SPARE_FILES))
    cure = (
        f"Run `ulimit -n {min(wanted, hard)}` first"
        if needed + _SPARE_FILES <= hard
        else f"Have the hard limit of {hard:,} raised (docker run --ulimit nofile={wanted})"
    )
    level = Level.PROBLEM if needed > soft else Level.WARNING
    return Finding(level, "Open files", f"{text} {cure}, or lower topology.actors or topology.envs_per_actor.")
