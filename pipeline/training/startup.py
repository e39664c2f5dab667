"""Bringing one rank's pipeline up, as far as its first rollout."""

import logging
import os
import socket
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.config.schema import Config
from pipeline.determinism.topology import plan_lockstep_topology
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.processes.cpus import usable_cpus
from pipeline.processes.pool import InlinePool, WorkerPool
from pipeline.processes.protocol import ProbeRequest
from pipeline.processes.supervisor import ProcessPool
from pipeline.ranks.collective import Collective
from pipeline.runs.folder import RunFolder
from pipeline.topology.planning import Topology, lag_warning, plan_topology
from pipeline.training.plan import Plan
from pipeline.training.signals import StopSignals
from pipeline.training.waiter import Waiter
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena
from pipeline.transport.semaphores import Doorbell

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint
    from pipeline.training.assembly import Assembly

log = logging.getLogger(__name__)

_MOST_EARLY_ACTORS = 8


def start_pipeline(
    plan: Plan,
    team: Collective,
    folder: RunFolder,
    resumed: "Checkpoint | None",
    signals: StopSignals,
    stack: ExitStack,
) -> "Assembly":
    config = plan.config
    if config.topology.autotune and team.size > 1:
        raise ConfigError("topology.autotune is for one rank. Tune a run by itself, and give its result to all.")
    arena = stack.enter_context(Arena())
    doorbell = arena.semaphore()
    # Entered after the arena, so the workers stop before their memory is unlinked.
    crew: WorkerPool = (
        InlinePool(stack) if config.topology.inline else stack.enter_context(ProcessPool(arena.name, doorbell, config))
    )
    watch = Waiter(crew, signals, Doorbell(doorbell))
    cpus = _share_of_cpus(team)
    early_actors = min(config.topology.actors or _MOST_EARLY_ACTORS, cpus)  # a guess, until the environment is known
    crew.request_probe(ProbeRequest(plan.recipe, config.seed, config.deterministic), early_actors)

    # These bring in torch, which takes seconds. The first workers use them for their own imports.
    from pipeline.accel.devices import computing_on, resolve_devices, tuned_torch
    from pipeline.training.assembly import assemble
    from pipeline.training.launcher import Site

    devices = resolve_devices(config, team.local_rank)
    facts = watch.until(lambda: crew.facts)
    if plan.selfplay:
        facts = with_opponents(facts, plan.recipe.name)
    pool = plan.selfplay.pool_folder(folder.path) if plan.selfplay else None
    hooks = Hooks(tuple(plan.callbacks.episode_callbacks), folder.trajectories)
    topology = _plan_topology(config, facts, team, cpus, devices.on_gpu, hooks, resumed)
    for spare in range(topology.actors, early_actors):
        crew.retire("actor", spare)
    counts = team.gather(topology.envs)
    topology = topology.starting_at(sum(counts[: team.rank]))
    if config.deterministic and len(set(counts)) > 1:
        raise ConfigError(f"The ranks have {counts} environments. For deterministic=true, give each the same number.")
    stack.enter_context(tuned_torch(topology.learner_threads, devices.learner if config.deterministic else None))
    stack.enter_context(computing_on(devices.learner))
    parts = assemble(plan, Site(team, folder, arena, watch, devices, cpus, hooks, pool), facts, topology, resumed)
    watch.until(lambda: crew.ready)
    if topology.learner_first:
        crew.lower_priority()
    team.gather(None)
    where = f"{devices.learner}" + f", predicting on {devices.predictor}" * (devices.predictor != devices.learner)
    log.info(
        f"Training {plan.recipe.name} on {where}, sized for {cpus} CPU(s): {topology.envs} environment(s)"
        + f" of {len(facts.names)} agents" * bool(facts.names)
        + ", "
        f"{topology.actors} actor(s), {topology.predictors} predictor(s), {topology.learner_threads} learner thread(s)"
        + f", as rank {team.rank} of {team.size}"
        * (team.size > 1)
    )
    return parts


def with_opponents(facts: EnvFacts, name: str) -> EnvFacts:
    if len(facts.names) != 2:
        raise ConfigError(
            f"Self-play needs a PettingZoo game of two players, and {name} has {len(facts.names) or 1}. "
            "Use one, such as env=tictactoe, or leave the selfplay callback out."
        )
    return replace(facts, opponents=True)


def _share_of_cpus(team: Collective) -> int:
    """torchrun gives every rank of a node all of its CPUs. srun usually gives each its own."""
    task = os.environ.get("SLURM_PROCID") if "SLURM_CPUS_PER_TASK" in os.environ else None  # which has its own grant
    places = team.gather((socket.gethostname(), os.sched_getaffinity(0), task))
    return max(1, usable_cpus() // places.count(places[team.rank]))


def _plan_topology(
    config: Config,
    facts: EnvFacts,
    team: Collective,
    cpus: int,
    on_gpu: bool,
    hooks: Hooks,
    resumed: "Checkpoint | None",
) -> Topology:
    if config.deterministic:
        earlier = resumed.progress["exact"] if resumed else None
        if earlier and earlier["ranks"] != team.size:
            raise ConfigError(f"This deterministic run has {earlier['ranks']} rank(s). Resume it with as many.")
        topology = plan_lockstep_topology(config, facts, cpus, on_gpu, earlier)
        if config.max_seconds and not (config.total_steps or config.algo.schedule_steps):
            log.warning("Deterministic runs do not follow the clock. For a schedule, set algo.schedule_steps.")
    else:
        topology = plan_topology(config, facts, cpus, on_gpu, hooked=0 if team.rank else hooks.reach)
    if warning := lag_warning(config, topology):
        log.warning(warning)
    return topology
