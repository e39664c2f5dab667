"""Laying out the shared memory, building the learner, and giving each worker its job."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch

from pipeline.config.schema import Config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import EnvFacts
from pipeline.envs.spaces import leaves_of
from pipeline.learning.feed import RolloutFeed
from pipeline.learning.learner import Learner
from pipeline.learning.publisher import Publisher
from pipeline.models.actor_critic import build_model
from pipeline.models.devices import place
from pipeline.models.spec import ModelSpec
from pipeline.runs.restore import restore_weights
from pipeline.training.plan import Plan
from pipeline.training.remote import Evaluators, RemoteEnvs
from pipeline.training.watch import Watch
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import create_gauges, open_gauge
from pipeline.transport.ring import Doorbells, Ring, RingShape, create_rings
from pipeline.transport.weights import create_mailboxes
from pipeline.workers.actor import ActorJob
from pipeline.workers.predictor import PredictorJob
from pipeline.workers.topology import Topology


@dataclass(frozen=True)
class Assembly:
    """The main process's ends of the pipeline."""

    facts: EnvFacts
    learner: Learner
    feed: RolloutFeed
    publisher: Publisher
    actor_gauges: list[np.ndarray]
    predictor_gauges: list[np.ndarray]
    envs: RemoteEnvs
    evaluators: Evaluators


def ring_shape(config: Config, facts: EnvFacts, rollouts: int) -> RingShape:
    codec = ActionCodec(facts.action_space)
    return RingShape(
        rollouts=rollouts,
        steps=config.algo.rollout,
        observations=tuple((leaf.shape, leaf.dtype) for leaf in leaves_of(facts.observation_space, "observation")),
        action_size=codec.size,
        mask_size=sum(codec.choice_counts) if facts.mask_source else 0,
        state_size=config.model.state_size,
        log_keys=len(config.env.log_keys),
    )


def build_learner(plan: Plan, facts: EnvFacts, device: torch.device) -> Learner:
    config = plan.config
    model = build_model(ModelSpec(facts.observation_space, facts.action_space, config.model, plan.encoder), config.seed)
    if plan.initial:
        restore_weights(model, plan.initial)
    return Learner(place(model, device, config.bf16), config.algo, facts.spare_rows, config.seed)


def assemble(
    plan: Plan,
    facts: EnvFacts,
    topology: Topology,
    device: torch.device,
    arena: Arena,
    watch: Watch,
    hooks: Hooks,
) -> Assembly:
    """Groups are dealt to the predictors in turn."""
    config, crew, doorbell = plan.config, watch.crew, watch.doorbell.name
    actor_bells = [arena.semaphore() for _ in range(topology.actors)]
    predictor_bells = [arena.semaphore() for _ in range(topology.predictors)]
    groups = [(agents, bell) for bell, own in zip(actor_bells, topology.groups, strict=True) for agents in own]
    rings = create_rings(
        arena,
        ring_shape(config, facts, topology.rollouts_per_ring),
        [
            (agents, Doorbells(actor_bell, predictor_bell, doorbell))
            for (agents, actor_bell), predictor_bell in zip(groups, cycle(predictor_bells))
        ],
    )
    actor_gauges, predictor_gauges = (
        create_gauges(arena, topology.actors),
        create_gauges(arena, topology.predictors),
    )
    for number, (bell, gauge) in enumerate(zip(actor_bells, actor_gauges, strict=True)):
        own = [ring for ring in rings if ring.doorbells.actor == bell]
        crew.assign(
            "actor", number, ActorJob(plan.recipe, facts, own, config.seed, config.env.log_keys, bell, gauge, hooks)
        )

    learner = build_learner(plan, facts, device)
    mailboxes = create_mailboxes(arena, learner.weights.to_arrays(), topology.predictors)
    publisher = Publisher(learner, mailboxes)
    publisher.publish()
    for number, (bell, gauge, mailbox) in enumerate(zip(predictor_bells, predictor_gauges, mailboxes, strict=True)):
        own = [ring for ring in rings if ring.doorbells.predictor == bell]
        job = PredictorJob(learner.model.spec, device, config.bf16, topology.max_batch, own, mailbox, bell, gauge)
        crew.assign("predictor", number, job)

    feed = RolloutFeed(
        [Ring(address) for address in rings],
        config.algo.sequences_per_round,
        config.env.log_keys,
        device.type == "cuda",
    )
    return Assembly(
        facts,
        learner,
        feed,
        publisher,
        [*map(open_gauge, actor_gauges)],
        [*map(open_gauge, predictor_gauges)],
        RemoteEnvs(topology, watch),
        Evaluators(topology, watch, arena, plan.encoder),
    )
