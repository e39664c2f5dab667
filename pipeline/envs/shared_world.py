"""Finding environments that share their state, as those of a simulator with one world per process do."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym

from pipeline.config.schema import Config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import layers_of
from pipeline.envs.generators import Place, generators_preserved, shared_generators
from pipeline.envs.probe import EnvFacts
from pipeline.envs.random_episode import first_difference, play_at_random
from pipeline.envs.recipe import Recipe
from pipeline.errors import EnvError

# What the start of a run can afford. The doctor has no such limits.
_STEPS_AT_START = 3
_SECONDS_AT_START = 0.25
_SLOWEST_BUILD_AT_START = 0.5
_MOST_ACTION_VALUES = 10**6  # a random player draws a number for each
# Whether each further try is beside the other environment. The order has no period, so that an environment that takes
# its levels in turn cannot seem to depend on its neighbour.
_CONFIRMATIONS = (False, False, True, True, True, False)
_EPISODES = 4  # that are tried, since in a small world two may happen to agree

Episode = list[dict[str, Any]]


def may_share_a_process(config: Config) -> bool:
    """Return whether the settings allow one process to hold several environments."""
    actors = config.topology.actors or 1
    if config.topology.inline and actors > 1:
        return True
    if config.topology.envs_per_actor:
        return config.topology.envs_per_actor > 1
    return config.env.num_envs is None or config.env.num_envs > actors


def probe_side_by_side(probe: Callable[[Recipe, int], EnvFacts], recipe: Recipe, seed: int) -> EnvFacts:
    """Return the facts that `probe` finds, after a short trial of an ordinary environment that is quick to build."""
    facts = probe(recipe, seed)
    if not (facts.vector or facts.seed_once) and facts.build_seconds < _SLOWEST_BUILD_AT_START:
        require_separate_worlds(recipe, facts, seed, _STEPS_AT_START, _SECONDS_AT_START)
    return facts


def require_separate_worlds(recipe: Recipe, facts: EnvFacts, seed: int, steps: int, seconds: float = 1.0) -> bool:
    """Raise `EnvError` if an episode repeats when it is played alone, and changes beside a second environment.

    Only its first `steps` are played. Returns False if that cannot be decided, or not in about `seconds`.
    """
    action_values = max(sum(ActionCodec(role.action_space).choice_counts) for role in facts.by_role)
    if facts.fixed_size or action_values > _MOST_ACTION_VALUES:
        return False
    try:
        with generators_preserved(), closing(recipe.build_single(0)) as env, closing(recipe.build_single(1)) as other:
            if list(layers_of(env))[-1] is list(layers_of(other))[-1]:  # `require_distinct` has the better message
                return False
            field = _Trial(env, other, facts, steps, time.monotonic() + seconds).field_that_is_shared(seed % 2**29)
    except Exception:  # the run will meet the same error, and report it with its episode
        return False
    if field:
        raise EnvError(
            f"The environments of {recipe.name} share their state: with the same seed and actions, {field} changes "
            "when a second one is reset and stepped in the same process. Keep all state on the instance, or give each "
            "environment a process with topology.envs_per_actor=1 (and without topology.inline=true)."
        )
    return True


class _Undecided(Exception):
    """The environment is too slow, or does not repeat even alone."""


class _Trial:
    """Plays episodes of one environment, alone and beside another."""

    def __init__(self, env: gym.Env, other: gym.Env, facts: EnvFacts, steps: int, deadline: float) -> None:
        self._env = env
        self._other = other
        self._facts = facts
        self._steps = steps
        self._deadline = deadline
        self._generators: list[Place] = []  # sharing a stream of random numbers does no harm to learning

    def field_that_is_shared(self, first_seed: int) -> str | None:
        """Return the name of a result that depends on the other environment, or None."""
        for seed in range(first_seed, first_seed + _EPISODES):
            alone = self._play(seed, beside_other=False)
            self._generators = shared_generators(self._env)  # a reset may have made some
            field = _difference(alone, self._play(seed, beside_other=True))
            if field:
                for beside_other in _CONFIRMATIONS:
                    differs = _difference(alone, self._play(seed, beside_other)) is not None
                    if differs != beside_other:
                        raise _Undecided
                return field
        return None

    def _play(self, seed: int, beside_other: bool) -> Episode:
        episode = []
        others_steps = self._others_steps(seed + _EPISODES)
        with generators_preserved(self._generators):
            for row in itertools.islice(play_at_random(self._env, self._facts, seed), self._steps + 1):
                episode.append(row)
                if time.monotonic() > self._deadline:
                    raise _Undecided
                if beside_other:
                    with generators_preserved(self._generators):
                        next(others_steps)
        return episode

    def _others_steps(self, first_seed: int) -> Iterator[Any]:
        for seed in itertools.count(first_seed):
            yield from play_at_random(self._other, self._facts, seed)


def _difference(first: Episode, second: Episode) -> str | None:
    return next(filter(None, map(first_difference, first, second)), None)
