"""How many processes, environments and threads a run gets, and which agents form each group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

from pipeline.config.roles import role_config, role_settings
from pipeline.config.schema import AlgoConfig, Config
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.imports import import_callable
from pipeline.transport.ring import Columns

MOST_AGENTS = 65_536
MOST_PROCESSES = 512
_SMALL_MACHINE = 3  # CPUs; up to here, every stage shares every core and the kernel balances them
_DEFAULT_LAG = 8  # gradient steps in the time that every environment takes for one rollout
_VECTOR_LAG = 16
_HARMFUL_LAG = 32
_MOST_REPLAY_THREADS = 8
_GPU_GROUP = 16  # agents; a predictor on a GPU costs by the request, and hardly by the row
_BUILD_BUDGET_SECONDS = 8.0  # for one actor's environments


class OnGpu(NamedTuple):
    """Which of a rank's networks compute on a GPU."""

    learner: bool = False
    predictor: bool = False


@dataclass(frozen=True)
class Topology:
    """The sizes of one rank."""

    groups: list[list[range]]  # per actor, the environments of each of its groups
    predictors: int
    max_batch: int
    learner_threads: int
    rollouts_per_ring: int
    learner_first: bool  # it needs a whole core of a small machine, so the workers get a lower priority
    seats: tuple[tuple[int, int], ...] = ((1, 0),)  # by role: an environment's trained columns, and its frozen ones
    neighbours_share_predictors: bool = False  # otherwise the groups are dealt to the predictors in turn

    @property
    def actors(self) -> int:
        return len(self.groups)

    @property
    def all_envs(self) -> range:
        return range(self.groups[0][0].start, self.groups[-1][-1].stop)

    @property
    def envs(self) -> int:
        return len(self.all_envs)

    @property
    def agents(self) -> int:
        return self.envs * sum(trained for trained, _ in self.seats)

    def columns_of(self, envs: range) -> Columns:
        first, *further = (
            Columns(envs, range(envs.start * trained, envs.stop * trained), frozen) for trained, frozen in self.seats
        )
        return replace(first, further=tuple(further))

    def columns_by_group(self) -> list[Columns]:
        return [self.columns_of(envs) for own in self.groups for envs in own]

    def workers_by_group(self) -> list[tuple[int, int]]:
        """Return the numbers of each group's actor and predictor."""
        actors = [actor for actor, own in enumerate(self.groups) for _ in own]
        predictors = [group % self.predictors for group in range(len(actors))]
        if self.neighbours_share_predictors:
            predictors.sort()
        return list(zip(actors, predictors, strict=True))

    def starting_at(self, first: int) -> Self:
        """Return the same sizes for a rank whose environments are numbered from `first`."""
        groups = [[range(group.start + first, group.stop + first) for group in own] for own in self.groups]
        return replace(self, groups=groups)


def check_limits(config: Config) -> None:
    asked = config.topology
    agents = (asked.actors or 1) * asked.envs_per_actor if asked.envs_per_actor else config.env.num_envs or 1
    if agents > MOST_AGENTS:
        raise ConfigError(
            f"{agents:,} environments are asked for, and the limit is {MOST_AGENTS:,}. "
            "Lower topology.actors, topology.envs_per_actor or env.num_envs."
        )
    if not asked.envs_per_actor and (asked.actors or 1) > (config.env.num_envs or math.inf):
        raise ConfigError(
            f"topology.actors={asked.actors} is more than env.num_envs={config.env.num_envs}. "
            "Use fewer actors, or set topology.envs_per_actor."
        )
    for key, count in (("actors", asked.actors), ("predictors", asked.predictors)):
        if (count or 1) > MOST_PROCESSES:
            raise ConfigError(f"topology.{key}={count} is over the limit. Use {MOST_PROCESSES} or fewer.")


def plan_topology(config: Config, facts: EnvFacts, cpus: int, on_gpu: OnGpu, hooked: int = 0) -> Topology:
    """Keep what the user set, and size the rest for `cpus`. The first `hooked` environments have callbacks."""
    check_limits(config)
    asked = config.topology
    large_images = facts.has_large_images(config.model.images)
    usual_predictors, usual_threads = _compute_shares(cpus, large_images, on_gpu)
    replays = any(_uses_replay(role_config(config, role.role).algo) for role in facts.by_role)
    if replays and not on_gpu.learner:  # the learner does nearly all of the work
        usual_threads = cpus if cpus <= _SMALL_MACHINE else min(_MOST_REPLAY_THREADS, cpus // 2)
    predictors = asked.predictors or usual_predictors
    threads = asked.learner_threads or usual_threads
    is_small = cpus <= _SMALL_MACHINE
    learner_first = large_images and not on_gpu.learner and is_small
    learner_cores = 1 if learner_first else 0
    actors = asked.actors or max(1, cpus - learner_cores if is_small else cpus - predictors - threads)
    if asked.inline:
        actors = asked.actors or 1
        predictors = asked.predictors or 1

    if asked.envs_per_actor:
        shares = [asked.envs_per_actor] * actors
    else:
        shares = _default_shares(config, facts, actors, large_images, on_gpu.predictor)
    seats = facts.trained_seats
    columns = seats + sum(role.frozen_seats for role in facts.by_role)
    if sum(shares) * seats > MOST_AGENTS:
        raise ConfigError(
            f"{sum(shares):,} environments of {seats:,} agents are over the limit of {MOST_AGENTS:,} agents. "
            "Lower env.num_envs or topology.envs_per_actor."
        )
    if asked.max_batch and asked.max_batch < columns:
        raise ConfigError(f"topology.max_batch={asked.max_batch} is under one game's {columns} agents. Raise it.")
    largest = asked.max_batch // columns if asked.max_batch else None
    # Where each core has its process already, the predictor runs on that of the actor that waits for it. A second
    # group would then hide no wait, and only halve the batches.
    is_full = is_small and not on_gpu.predictor and predictors == 1 and 0 <= cpus - len(shares) <= learner_cores
    groups = 1 if is_full else 2
    sizes = [_group_sizes(share, groups, facts, largest, asked.envs_per_actor is not None) for share in shares]
    if facts.vector:
        _set_apart(hooked, sizes, whole_groups=facts.fixed_size is not None)
    flat = [size for own in sizes for size in own]
    if asked.predictors and asked.predictors > len(flat):
        raise ConfigError(
            f"topology.predictors={asked.predictors}, but there are only {len(flat)} groups of environments "
            "to share among them. Use fewer predictors or more topology.actors."
        )
    spans = (range(start, stop) for start, stop in pairwise(accumulate(flat, initial=0)))
    # Room for one round being trained on and the next being collected. Any more would only add lag.
    games_per_round = max(
        role_config(config, role.role).algo.sequences_per_round / role.trained_seats for role in facts.by_role
    )
    rollouts = max(2, math.ceil(round(2 * games_per_round / sum(flat), 9)))
    return Topology(
        groups=[[next(spans) for _ in own] for own in sizes],
        predictors=min(predictors, len(flat)),
        max_batch=asked.max_batch or max(1024, max(flat) * columns),
        learner_threads=threads,
        rollouts_per_ring=rollouts,
        learner_first=learner_first,
        seats=tuple((role.trained_seats, role.frozen_seats) for role in facts.by_role),
    )


def lag_warning(config: Config, topology: Topology, roles: Sequence[str | None] = (None,)) -> str | None:
    """Return a warning about the first of the trained roles whose actions will be too old."""
    for role, (seats, _) in zip(roles, topology.seats, strict=True):
        algo = role_config(config, role).algo
        agents = topology.envs * seats
        lag = agents * algo.epochs // algo.sequences_per_batch
        is_harmless = lag <= _HARMFUL_LAG or agents <= 2 * algo.sequences_per_round
        if is_harmless or _uses_replay(algo) or role_settings(config, role).frozen:
            continue
        key = "algo.batch_size" if role is None else f"++policies.{role}.algo.batch_size"
        return (
            f"With {topology.envs} environments, actions will be about {lag} gradient steps old when they are trained "
            f"on, which can spoil learning. Use fewer, or {key}={algo.batch_size * (lag // _DEFAULT_LAG)}."
        )
    return None


def usual_agents(config: Config, large_images: bool) -> int:
    """Return the default number of agents. More make predictions cheaper, but each rollout of theirs adds lag."""
    return 32 if large_images else max(32, min(256, _within_lag(config, _DEFAULT_LAG)))


def _uses_replay(algo: AlgoConfig) -> bool:
    if algo._target_ is None or algo.uses_replay:  # importing a shipped one would load torch before the workers start
        return algo.uses_replay
    return bool(getattr(import_callable(algo._target_, "algo._target_"), "uses_replay", False))


def _within_lag(config: Config, lag: int) -> int:
    return lag * config.algo.sequences_per_batch // config.algo.epochs


def _compute_shares(cpus: int, large_images: bool, on_gpu: OnGpu) -> tuple[int, int]:
    """Return the numbers of predictors and learner threads. Only convolutions on a CPU need most of the cores."""
    if cpus <= _SMALL_MACHINE:
        return 1, 1
    predictors, threads = (cpus // 4, cpus // 2) if large_images else (max(1, cpus // 8), min(4, cpus // 4))
    return 1 if on_gpu.predictor else predictors, 1 if on_gpu.learner else threads


def _default_shares(
    config: Config, facts: EnvFacts, actors: int, large_images: bool, predicts_on_gpu: bool
) -> list[int]:
    """Return the environments per actor. Their total shapes learning, so more CPUs spread it before they raise it."""
    smallest_share = 2 if large_images or facts.build_seconds > 0.1 or facts.trained_seats > 1 else 8
    total = config.env.num_envs
    if total is None:
        for_the_actors = (4 if large_images else smallest_share) * actors * facts.trained_seats
        if predicts_on_gpu:
            for_the_actors = max(for_the_actors, 2 * _GPU_GROUP * actors)
        total = max(usual_agents(config, large_images), min(for_the_actors, _within_lag(config, _HARMFUL_LAG)))
        if facts.vector and not (facts.fixed_size or large_images):  # it costs by the call, much as a prediction does
            total = max(total, min(512, _within_lag(config, _VECTOR_LAG)))
        total = max(2, total // facts.trained_seats)
        affordable = max(1.0, _BUILD_BUDGET_SECONDS / max(facts.build_seconds, 1e-6))
        if not facts.vector:  # in powers of two, so that noise in the timing seldom changes the answer
            total = min(total, actors * 2 ** int(math.log2(affordable)))
    total = max(total, config.topology.actors or 1)
    return _split(total, config.topology.actors or max(1, min(actors, total // smallest_share)))


def _group_sizes(envs: int, groups: int, facts: EnvFacts, max_batch: int | None, exact: bool) -> list[int]:
    size = facts.fixed_size
    if size is None:
        return _split(envs, max(min(groups, envs), math.ceil(envs / (max_batch or envs))))
    cure = "give the factory a num_envs parameter"
    if exact and envs % size:
        raise ConfigError(
            f"topology.envs_per_actor={envs}, but the factory builds vector environments of {size}. "
            f"Use a multiple of {size}, or {cure}."
        )
    if max_batch and max_batch < size:
        raise ConfigError(
            f"topology.max_batch={max_batch} is under the factory's {size} environments. Raise it, or {cure}."
        )
    return [size] * (envs // size if exact else min(2, math.ceil(envs / size)))


def _set_apart(count: int, sizes: list[list[int]], whole_groups: bool) -> None:
    """End a group after the first `count` environments, so that the rest of it can stay a vector environment."""
    for own in sizes:
        for place, size in enumerate(own):
            if 0 < count < size:
                # One of a fixed size cannot shrink, so the others join it whole.
                own[place : place + 1] = [count, size if whole_groups else size - count]
                return
            count -= size


def _split(total: int, parts: int) -> list[int]:
    size, larger = divmod(total, parts)
    return [size + 1] * larger + [size] * (parts - larger)
