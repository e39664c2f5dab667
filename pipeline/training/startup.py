"""Starting one rank's first workers. It imports no torch, so that their imports overlap with the main process's."""

import os
import socket
from contextlib import ExitStack
from functools import partial

from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.envs.shared_world import may_share_a_process, probe_side_by_side
from pipeline.modes.interface import RunMode
from pipeline.processes.cpus import usable_cpus
from pipeline.processes.memory import usable_memory
from pipeline.processes.pool import InlinePool, WorkerPool
from pipeline.processes.process import waitable_children
from pipeline.processes.protocol import ProbeRequest
from pipeline.processes.supervisor import ProcessPool
from pipeline.ranks.collective import Collective
from pipeline.training.signals import StopSignals
from pipeline.training.waiter import Waiter
from pipeline.transport.arena import Arena
from pipeline.transport.semaphores import Doorbell

_MOST_EARLY_ACTORS = 8


def early_actors(config: Config, cpus: int) -> int:
    """Return how many actors are started on a guess, before the environment is known."""
    return min(config.topology.actors or _MOST_EARLY_ACTORS, cpus)


def start_workers(
    config: Config, recipe: Recipe, mode: RunMode, arena: Arena, cpus: int, signals: StopSignals, stack: ExitStack
) -> Waiter:
    """Start the pool, and have its first actor probe the environment. Returns the waiter on that pool."""
    doorbell = arena.semaphore()
    pool: WorkerPool
    if config.topology.inline:
        pool = InlinePool(stack)
    else:
        stack.enter_context(waitable_children())
        timeout = config.recovery.timeout_seconds
        pool = stack.enter_context(ProcessPool(arena.file, doorbell, timeout, mode.worker_variables))
    probe = partial(probe_side_by_side, mode.probe) if may_share_a_process(config) else mode.probe
    pool.request_probe(ProbeRequest(probe, recipe, config.seed), early_actors(config, cpus))
    return Waiter(pool, signals, Doorbell(doorbell))


def share_of_cpus(collective: Collective) -> int:
    """Return this rank's CPUs. torchrun gives every rank of a node all of them, and srun usually gives each its own."""
    task = os.environ.get("SLURM_PROCID") if "SLURM_CPUS_PER_TASK" in os.environ else None  # which has its own grant
    places = collective.gather((socket.gethostname(), os.sched_getaffinity(0), task))
    return max(1, usable_cpus() // places.count(places[collective.rank]))


def share_of_memory(collective: Collective) -> int:
    """Return this rank's bytes of memory. The ranks of a node share the job's."""
    hosts = collective.gather(socket.gethostname())
    return usable_memory() // hosts.count(hosts[collective.rank])
