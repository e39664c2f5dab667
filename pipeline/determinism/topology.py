"""The topology of a deterministic run. Whatever shapes its result must not follow from the machine or the workers."""

import math
from dataclasses import replace

from pipeline.config.roles import role_config
from pipeline.config.schema import Config
from pipeline.determinism.timetable import LIVE_GENERATIONS, Timetable
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.topology.planning import OnGpu, Topology, plan_topology, usual_agents

_BLOCKS = 4  # so that a group seldom waits for a pass much larger than itself
_LARGEST_BLOCK = 256
_IMAGE_BLOCK = 4  # on a CPU, where every row of padding costs a whole convolution


def plan_lockstep_topology(
    config: Config, facts: EnvFacts, cpus: int, on_gpu: OnGpu, earlier: dict[str, int] | None
) -> Topology:
    """Size one rank. `earlier` has the `envs` and `learner_threads` of the run that is being resumed."""
    asked = config.topology
    large_images = facts.has_large_images(config.model.images)
    usual = max(2, usual_agents(config, large_images) // facts.trained_seats)
    envs = earlier["envs"] if earlier else config.env.num_envs or usual
    threads = earlier["learner_threads"] if earlier else 1
    asked = replace(asked, learner_threads=asked.learner_threads or threads)
    if earlier and asked.envs_per_actor and not asked.actors:
        asked.actors = max(1, envs // asked.envs_per_actor)
    topology = plan_topology(
        replace(config, topology=asked, env=replace(config.env, num_envs=envs)), facts, cpus, on_gpu
    )
    if earlier and (topology.envs, topology.learner_threads) != (envs, threads):
        raise ConfigError(
            f"This deterministic run has {envs} environments and {threads} learner thread(s), and its result "
            f"depends on both. Make topology.actors times topology.envs_per_actor {envs} and "
            f"topology.learner_threads={threads}, or leave them out."
        )
    generation = timetables_of(config, facts, topology, on_gpu.predictor)[0].rollouts_per_generation
    # Neighbouring groups share a block, and so a forward pass.
    return replace(topology, rollouts_per_ring=LIVE_GENERATIONS * generation, neighbours_share_predictors=True)


def timetables_of(config: Config, facts: EnvFacts, topology: Topology, on_gpu: bool) -> list[Timetable]:
    """Return each role's timetable."""
    timetables = []
    for role, columns in zip(facts.by_role, topology.columns_of(topology.all_envs).sections, strict=True):
        own = role_config(config, role.role)
        largest = _IMAGE_BLOCK if role.has_large_images(own.model.images) else _LARGEST_BLOCK
        block = len(columns) if on_gpu else min(largest, math.ceil(len(columns) / _BLOCKS))
        timetables.append(Timetable(columns.agents, own.algo.sequences_per_round, block))
    generation = max(each.rollouts_per_generation for each in timetables)
    return [replace(each, shortest_generation=generation) for each in timetables]
