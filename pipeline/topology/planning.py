"""How many processes, environments and threads a run gets, and which agents form each group."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

from pipeline.config.schema import Config
from pipeline.envs.images import has_pictures
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError

MOST_AGENTS = 65_536
MOST_PROCESSES = 512
_SMALL_MACHINE = 3  # CPUs; up to here, every stage shares every core and the kernel balances them
_DEFAULT_LAG = 8  # gradient steps in the time that every environment takes for one rollout
_VECTOR_LAG = 16
_HARMFUL_LAG = 32
_BUILD_BUDGET_SECONDS = 8.0  # for one actor's environments


@dataclass(frozen=True)
class Topology:
    groups: list[list[range]]  # per actor, the environments of each of its groups
    predictors: int
    max_batch: int
    learner_threads: int
    rollouts_per_ring: int
    learner_first: bool  # it needs a whole core of a small machine, so the workers should give way
    seats: int = 1  # agents per environment

    @property
    def actors(self) -> int:
        return len(self.groups)

    @property
    def envs(self) -> int:
        return self.groups[-1][-1].stop - self.groups[0][0].start

    @property
    def agents(self) -> int:
        return self.envs * self.seats

    def agents_of(self, envs: range | None = None) -> range:
        """Global numbers; by default, of all."""
        envs = envs or range(self.groups[0][0].start, self.groups[-1][-1].stop)
        return range(envs.start * self.seats, envs.stop * self.seats)

    def starting_at(self, first: int) -> Self:
        """For a rank whose environments come after those of the ranks before it."""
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


def plan_topology(config: Config, facts: EnvFacts, cpus: int, on_gpu: bool, hooked: int = 0) -> Topology:
    """What the user set is kept. The rest is sized for `cpus`. The first `hooked` environments have callbacks."""
    check_limits(config)
    asked, pictures = config.topology, has_pictures(facts.observation_space)
    predictors, threads = _compute_shares(cpus, heavy=pictures and not on_gpu, on_gpu=on_gpu)
    predictors, threads = asked.predictors or predictors, asked.learner_threads or threads
    learner_first = pictures and not on_gpu and cpus <= _SMALL_MACHINE
    actors = asked.actors or max(1, cpus - learner_first if cpus <= _SMALL_MACHINE else cpus - predictors - threads)
    if asked.inline:
        actors, predictors = asked.actors or 1, asked.predictors or 1

    if asked.envs_per_actor:
        shares = [asked.envs_per_actor] * actors
    else:
        shares = _default_shares(config, facts, actors, pictures)
    seats, columns = facts.trained_seats, len(facts.names) or 1
    if sum(shares) * seats > MOST_AGENTS:
        raise ConfigError(
            f"{sum(shares):,} environments of {seats:,} agents are over the limit of {MOST_AGENTS:,} agents. "
            "Lower env.num_envs or topology.envs_per_actor."
        )
    if asked.max_batch and asked.max_batch < columns:
        raise ConfigError(f"topology.max_batch={asked.max_batch} is under one game's {columns} agents. Raise it.")
    largest = asked.max_batch and asked.max_batch // columns
    # Where each core has its process already, the predictor runs on that of the actor that waits for it. A second
    # group would then hide no wait, and only halve the batches.
    is_full = cpus <= _SMALL_MACHINE and not on_gpu and predictors == 1 and 0 <= cpus - len(shares) <= learner_first
    sizes = [_group_sizes(share, 2 - is_full, facts, largest, asked.envs_per_actor is not None) for share in shares]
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
    rollouts = max(2, math.ceil(2 * config.algo.sequences_per_round / (sum(flat) * seats)))
    return Topology(
        groups=[[next(spans) for _ in own] for own in sizes],
        predictors=min(predictors, len(flat)),
        max_batch=asked.max_batch or max(1024, max(flat) * columns),
        learner_threads=threads,
        rollouts_per_ring=rollouts,
        learner_first=learner_first,
        seats=seats,
    )


def lag_warning(config: Config, topology: Topology) -> str | None:
    algo = config.algo
    lag = topology.agents * algo.epochs // algo.sequences_per_batch
    if lag <= _HARMFUL_LAG or topology.agents <= 2 * algo.sequences_per_round:
        return None
    return (
        f"With {topology.envs} environments, actions will be about {lag} gradient steps old when they are trained "
        f"on, which can spoil learning. Use fewer, or algo.batch_size={algo.batch_size * (lag // _DEFAULT_LAG)}."
    )


def usual_agents(config: Config, pictures: bool) -> int:
    """More environments make larger predictions, which are cheaper, but each rollout of theirs adds lag."""
    return 32 if pictures else max(32, min(256, _within_lag(config, _DEFAULT_LAG)))


def _within_lag(config: Config, lag: int) -> int:
    return lag * config.algo.sequences_per_batch // config.algo.epochs


def _compute_shares(cpus: int, heavy: bool, on_gpu: bool) -> tuple[int, int]:
    """Predictors and learner threads. Convolutions on a CPU take most of it; otherwise the actors should."""
    if cpus <= _SMALL_MACHINE or on_gpu:
        return 1, 1
    return (cpus // 4, cpus // 2) if heavy else (max(1, cpus // 8), min(4, cpus // 4))


def _default_shares(config: Config, facts: EnvFacts, actors: int, pictures: bool) -> list[int]:
    """Environments per actor. Their total shapes learning, so more CPUs spread it before they raise it."""
    smallest_share = 2 if pictures or facts.build_seconds > 0.1 or facts.trained_seats > 1 else 8
    total = config.env.num_envs
    if total is None:
        for_the_actors = (4 if pictures else smallest_share) * actors * facts.trained_seats
        total = max(usual_agents(config, pictures), min(for_the_actors, _within_lag(config, _HARMFUL_LAG)))
        if facts.vector and not (facts.fixed_size or pictures):  # it costs by the call, much as a prediction does
            total = max(total, min(512, _within_lag(config, _VECTOR_LAG)))
        total = max(2, total // facts.trained_seats)
        affordable = max(1.0, _BUILD_BUDGET_SECONDS / max(facts.build_seconds, 1e-6))
        if not facts.vector:  # in powers of two, so that noise in the timing seldom changes the answer
            total = min(total, actors * 2 ** int(math.log2(affordable)))
    total = max(total, config.topology.actors or 1)
    return _split(total, config.topology.actors or max(1, min(actors, total // smallest_share)))


def _group_sizes(envs: int, groups: int, facts: EnvFacts, max_batch: int | None, exact: bool) -> list[int]:
    if (size := facts.fixed_size) is None:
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
    return [total // parts + (part < total % parts) for part in range(parts)]
