"""Laying out the shared memory, building the learner, and giving each worker its job."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pipeline.config.schema import Config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import EnvFacts
from pipeline.envs.seeding import fresh_seed
from pipeline.envs.spaces import leaves_of
from pipeline.learning.feed import RolloutFeed
from pipeline.learning.learner import Learner
from pipeline.learning.lockstep_feed import LockstepFeed
from pipeline.learning.publisher import Publisher
from pipeline.models.actor_critic import build_model
from pipeline.models.devices import place
from pipeline.models.spec import ModelSpec
from pipeline.ranks.team import Team
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.folder import RunFolder
from pipeline.runs.restore import restore_weights
from pipeline.training.env_calls import EnvCalls
from pipeline.training.exact import Shelves, boundary_from_tensors
from pipeline.training.plan import Plan
from pipeline.training.recovery import Recovery
from pipeline.training.watch import Watch
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena, Block
from pipeline.transport.gauges import create_gauges, open_gauge
from pipeline.transport.ring import Doorbells, Ring, RingAddress, RingShape, create_rings
from pipeline.transport.weights import create_mailboxes
from pipeline.workers.actor import ActorJob
from pipeline.workers.lockstep_predictor import LockstepPredictorJob
from pipeline.workers.lockstep_topology import lockstep_of
from pipeline.workers.predictor import PredictorJob
from pipeline.workers.protocol import Job
from pipeline.workers.rollout_writer import Start
from pipeline.workers.topology import Topology


@dataclass(frozen=True)
class Site:
    """What is there before the pipeline is."""

    team: Team
    folder: RunFolder
    arena: Arena
    watch: Watch
    device: torch.device
    hooks: Hooks
    pool: Path | None  # of self-play's opponents


@dataclass(frozen=True)
class Assembly:
    """The main process's ends of the pipeline."""

    config: Config
    arena: Arena
    watch: Watch
    facts: EnvFacts
    topology: Topology
    learner: Learner
    feed: RolloutFeed
    publisher: Publisher
    shelves: Shelves | None  # in deterministic mode, where the publisher has nobody to serve
    calls: EnvCalls
    recovery: Recovery
    actor_gauges: list[np.ndarray]
    predictor_gauges: list[np.ndarray]


@dataclass(frozen=True)
class _Station:
    """One worker's part of the shared memory."""

    doorbell: str
    gauge: Block
    rings: list[RingAddress]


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
        seats=len(facts.names),
        opponents=facts.opponents,
    )


def build_learner(
    plan: Plan, facts: EnvFacts, device: torch.device, team: Team | None = None, resumed: Checkpoint | None = None
) -> Learner:
    config = plan.config
    model = build_model(ModelSpec(facts.observation_space, facts.action_space, config.model, plan.encoder), config.seed)
    if weights := resumed or plan.initial:
        restore_weights(model, weights)
    learner = Learner(place(model, device, config.bf16), config.algo, facts.spare_rows, config.seed, team)
    if resumed:
        learner.restore_optimizer(resumed.optimizer, resumed.progress["updates"], resumed.progress["steps"])
    return learner


def assemble(plan: Plan, site: Site, facts: EnvFacts, topology: Topology, resumed: Checkpoint | None) -> Assembly:
    config, crew = plan.config, site.watch.crew
    actors, predictors = _lay_out(config, site, facts, topology)
    rings = [Ring(address) for station in actors for address in station.rings]
    learner = build_learner(plan, facts, site.device, site.team, resumed)
    connect = _connect_in_lockstep if config.deterministic else _connect
    feed, publisher, shelves, jobs = connect(config, site, facts, topology, learner, rings, predictors, resumed)

    stored = resumed.resume.get("calls") if resumed else None
    calls = EnvCalls(topology.actors, site.watch, feed, b"" if stored is None else stored.numpy().tobytes())
    recovery = crew.on_casualty = Recovery(config, crew, feed, publisher, calls, site.folder.crashes, site.team.rank)
    # Resumed with the old seed, the actors would begin the same episodes again.
    seed = fresh_seed(config.seed, learner.updates) if resumed and not config.deterministic else config.seed
    lanes = iter(feed.lanes)
    for number, station in enumerate(actors):
        starts = [
            Start(lane.arrived, calls.made_on(number), lane.journal.boundary(lane.arrived) if shelves else None)
            for _, lane in zip(station.rings, lanes, strict=False)
        ]
        job = ActorJob(
            plan.recipe,
            facts,
            station.rings,
            seed,
            config.env.log_keys,
            station.doorbell,
            station.gauge,
            site.hooks,
            starts,
        )
        crew.assign("actor", number, job)
    for number, predictor_job in enumerate(jobs):
        crew.assign("predictor", number, predictor_job)
    gauges = ([open_gauge(station.gauge) for station in stations] for stations in (actors, predictors))
    return Assembly(
        config, site.arena, site.watch, facts, topology, learner, feed, publisher, shelves, calls, recovery, *gauges
    )


def _lay_out(config: Config, site: Site, facts: EnvFacts, topology: Topology) -> tuple[list[_Station], list[_Station]]:
    arena = site.arena
    actors, predictors = (
        [_Station(arena.semaphore(), gauge, []) for gauge in create_gauges(arena, count)]
        for count in (topology.actors, topology.predictors)
    )
    owned = zip(actors, topology.groups, strict=True)
    groups = [(topology.agents_of(envs), actor) for actor, own in owned for envs in own]
    # Groups are dealt to the predictors in turn. In deterministic mode neighbours share a pass, so they stay together.
    servers = [predictors[place % len(predictors)] for place in range(len(groups))]
    if config.deterministic:
        servers.sort(key=predictors.index)
    ends = [
        (agents, Doorbells(actor.doorbell, server.doorbell, site.watch.doorbell.name))
        for (agents, actor), server in zip(groups, servers, strict=True)
    ]
    rings = create_rings(arena, ring_shape(config, facts, topology.rollouts_per_ring), ends)
    for ring, (_, actor), server in zip(rings, groups, servers, strict=True):
        actor.rings.append(ring)
        server.rings.append(ring)
    return actors, predictors


_Connections = tuple[RolloutFeed, Publisher, Shelves | None, list[Job]]


def _connect(
    config: Config,
    site: Site,
    facts: EnvFacts,
    topology: Topology,
    learner: Learner,
    rings: list[Ring],
    predictors: list[_Station],
    resumed: Checkpoint | None,
) -> _Connections:
    mailboxes = create_mailboxes(site.arena, learner.weights.to_arrays(), len(predictors))
    publisher = Publisher(learner, mailboxes)
    publisher.publish()
    feed = RolloutFeed(rings, config.algo.sequences_per_round, config.env.log_keys, site.device.type == "cuda")
    feed.open()
    jobs: list[Job] = [
        PredictorJob(
            learner.model.spec,
            site.device,
            config.bf16,
            topology.max_batch,
            own.rings,
            mailbox,
            own.doorbell,
            own.gauge,
            site.pool,
        )
        for own, mailbox in zip(predictors, mailboxes, strict=True)
    ]
    return feed, publisher, None, jobs


def _connect_in_lockstep(
    config: Config,
    site: Site,
    facts: EnvFacts,
    topology: Topology,
    learner: Learner,
    rings: list[Ring],
    predictors: list[_Station],
    resumed: Checkpoint | None,
) -> _Connections:
    on_gpu = site.device.type == "cuda"
    lockstep, shelves = lockstep_of(config, facts, topology, on_gpu), Shelves(site.arena, learner)
    feed = LockstepFeed(rings, config.env.log_keys, on_gpu, lockstep, shelves.put)
    if resumed:
        shelves.load(resumed.resume)
        feed.open(resumed.progress["exact"]["rounds"], boundary_from_tensors(resumed.resume))
    else:
        feed.open()
    jobs: list[Job] = [
        LockstepPredictorJob(
            learner.model.spec, site.device, config.bf16, lockstep, own.rings, shelves.blocks, own.doorbell, own.gauge
        )
        for own in predictors
    ]
    return feed, Publisher(learner, []), shelves, jobs
