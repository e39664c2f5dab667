"""Building the learner, and joining it to the workers."""

from dataclasses import dataclass, replace
from itertools import islice

import torch

from pipeline.accel.devices import place
from pipeline.accel.graphed import RECORDERS
from pipeline.actor.single_writer import Start
from pipeline.algorithms.on_policy import Learner
from pipeline.config.schema import Config
from pipeline.data.cuda_source import CudaSource
from pipeline.data.ring_source import RingSource, empty_batch
from pipeline.determinism.source import LockstepSource
from pipeline.determinism.topology import lockstep_of
from pipeline.determinism.weight_versions import WeightVersions, boundary_from_tensors
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import EnvFacts
from pipeline.envs.seeding import fresh_seed
from pipeline.envs.spaces import leaves_of
from pipeline.models.actor_critic import build_model
from pipeline.models.spec import ModelSpec, last_step_size
from pipeline.ranks.collective import Collective
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.restore import restore_weights
from pipeline.topology.planning import Topology
from pipeline.training.env_calls import EnvCalls
from pipeline.training.launcher import Site, WorkerLauncher
from pipeline.training.plan import Plan, take_normalizers
from pipeline.training.publisher import Publisher
from pipeline.training.recovery import Recovery
from pipeline.training.waiter import Waiter
from pipeline.transport.ring import RingShape


@dataclass(frozen=True)
class Assembly:
    """The main process's ends of the pipeline."""

    config: Config
    site: Site
    facts: EnvFacts
    learner: Learner
    staff: WorkerLauncher
    feed: RingSource
    shelves: WeightVersions | None  # in deterministic mode, where the publisher has nobody to serve
    calls: EnvCalls
    recovery: Recovery

    @property
    def watch(self) -> Waiter:
        return self.site.watch

    @property
    def topology(self) -> Topology:
        return self.staff.topology

    @property
    def publisher(self) -> Publisher:
        return self.staff.publisher


def ring_shape(config: Config, facts: EnvFacts, rollouts: int) -> RingShape:
    codec, last_step = ActionCodec(facts.action_space), last_step_size(config.model, facts.action_space)
    return RingShape(
        rollouts=rollouts,
        steps=config.algo.rollout,
        observations=tuple((leaf.shape, leaf.dtype) for leaf in leaves_of(facts.observation_space, "observation")),
        action_size=codec.size,
        mask_size=sum(codec.choice_counts) if facts.mask_source else 0,
        state_size=config.model.state_size + last_step,
        feeds_reward=last_step > 0,
        log_keys=len(config.env.log_keys),
        seats=len(facts.names),
        opponents=facts.opponents,
    )


def build_learner(
    plan: Plan, facts: EnvFacts, device: torch.device, team: Collective | None = None, resumed: Checkpoint | None = None
) -> Learner:
    config = plan.config
    if weights := resumed or plan.initial:
        take_normalizers(config, weights)
    model = build_model(
        ModelSpec(facts.observation_space, facts.action_space, config.model, plan.extensions), config.seed
    )
    if weights:
        restore_weights(model, weights)
    # A replay would pass breakpoints by, and some of CUDA's repeatable kernels cannot be captured.
    is_eager = config.topology.inline or (config.deterministic and device.type == "cuda")
    recorder = None if is_eager else RECORDERS[device.type]
    learner = Learner(place(model, device, config.bf16), config.algo, facts.spare_rows, config.seed, team, recorder)
    if resumed:
        learner.restore_optimizer(resumed.optimizer, resumed.progress["updates"], resumed.progress["steps"])
    return learner


def assemble(plan: Plan, site: Site, facts: EnvFacts, topology: Topology, resumed: Checkpoint | None) -> Assembly:
    config, device = plan.config, site.devices.learner
    learner = build_learner(plan, facts, device, site.team, resumed)
    shape = ring_shape(config, facts, topology.rollouts_per_ring)
    if site.hooks.need_predictions:
        shape = replace(shape, details=_detail_shapes(learner, shape))
    staff, shelves = WorkerLauncher(plan, site, facts, learner, shape, topology), None
    feed: RingSource
    if config.deterministic:
        lockstep = lockstep_of(config, facts, topology, site.devices.predictor.type == "cuda")
        shelves = WeightVersions(site.arena, learner)
        feed = LockstepSource(staff.open_rings(), config.env.log_keys, device.type == "cuda", lockstep, shelves.put)
        if resumed:
            shelves.load(resumed.resume)
            feed.open(resumed.progress["exact"]["rounds"], boundary_from_tensors(resumed.resume))
        else:
            feed.open()
        staff.hire_lockstep_predictors(lockstep, shelves.blocks)
    else:
        rounds = staff.open_rings(), config.algo.sequences_per_round, config.env.log_keys
        feed = CudaSource(*rounds, device) if device.type == "cuda" else RingSource(*rounds, pinned=False)
        feed.open()
        staff.hire_predictors()

    stored = resumed.resume.get("calls") if resumed else None
    calls = EnvCalls(staff, site.watch, feed, b"" if stored is None else stored.numpy().tobytes())
    recovery = site.watch.crew.on_failure = Recovery(config, site, staff, feed, calls)
    # Resumed with the old seed, the actors would begin the same episodes again.
    seed = fresh_seed(config.seed, learner.updates) if resumed and not config.deterministic else config.seed
    lanes = iter(feed.lanes)
    for number, own in enumerate(staff.rings):
        starts = [
            Start(lane.arrived, calls.made_on(number), lane.journal.boundary(lane.arrived) if shelves else None)
            for lane in islice(lanes, len(own))
        ]
        staff.hire_actor(number, seed, starts)
    return Assembly(config, site, facts, learner, staff, feed, shelves, calls, recovery)


def _detail_shapes(learner: Learner, shape: RingShape) -> tuple[tuple[str, tuple[int, ...]], ...]:
    blank = empty_batch(shape, 1, pinned=False).to(learner.device)
    with torch.no_grad():
        _, details = learner.model.eval().inspect([leaf[0] for leaf in blank.observations], blank.initial_state)
    learner.model.train()
    return tuple((name, tuple(values.shape[1:])) for name, values in details.items())
