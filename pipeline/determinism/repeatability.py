"""Finding out, before a deterministic run, whether an episode follows from its seed and actions alone."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.acting import RandomPlayer
from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import refuse_old_step, require_new_api
from pipeline.envs.game import Turn
from pipeline.envs.masks import mask_fetcher
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.errors import EnvError

_MOST_STEPS, _MOST_SECONDS = 300, 1.5  # of each of the two passes


def require_repeatable(recipe: Recipe, facts: EnvFacts, seed: int) -> EnvFacts:
    """Gives the facts of the environment taken singly: a vector environment cannot seed each episode by itself.

    The same episodes are played twice, the second time backwards, so that each has another one before it.
    """
    first_seed = seed % 2**30
    episodes: dict[int, list[dict[str, Any]]] = {}
    with closing(recipe.build_single(0)) as env:
        deadline, steps = time.monotonic() + _MOST_SECONDS, 0
        while len(episodes) < 2 or (steps < _MOST_STEPS and time.monotonic() < deadline):
            episodes[episode_seed := first_seed + len(episodes)] = seen = []
            for row in islice(play_at_random(env, facts, episode_seed), _MOST_STEPS // 2):
                seen.append(row)
                if len(seen) > 1 and time.monotonic() > deadline:
                    break
            steps += len(seen)
    with closing(recipe.build_single(0)) as env:
        for episode_seed, seen in reversed(episodes.items()):
            for step, (was, now) in enumerate(zip(seen, play_at_random(env, facts, episode_seed), strict=False)):
                # Environments that share a process would share the global generators, even if each seeds them.
                random.random(), np.random.random()
                if field := _first_difference(was, now):
                    raise EnvError(
                        f"{recipe.name} does not repeat from its seed: with seed {episode_seed} and the same actions, "
                        f"{field} differs at step {step}. Have it draw only from self.np_random, which reset(seed=...) "
                        "seeds, and keep nothing between episodes. Or use deterministic=false."
                    )
    return replace(facts, vector=False, fixed_size=None, spare_rows=not facts.names)


def _first_difference(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    return next((name for name in was | now if not np.array_equal(was.get(name, ()), now.get(name, ()))), None)


def play_at_random(env: gym.Env, facts: EnvFacts, seed: int) -> Iterator[dict[str, Any]]:
    """One episode of random legal actions."""
    reader, player = ObservationReader(facts.observation_space), RandomPlayer(ActionCodec(facts.action_space), seed)
    fetch_mask = mask_fetcher(facts.mask_source, env)

    def leaves(observation: Any, owner: str = "") -> dict[str, Any]:
        return {
            leaf.name + owner: values for leaf, values in zip(reader.leaves, reader.stack([observation]), strict=True)
        }

    def turn_fields(turn: Turn) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, observation in turn["acting"].items():
            fields |= leaves(observation, f" of {name}")
        return fields | {f"the reward of {name}": paid for name, paid in turn["rewards"].items()}

    (observation, info), reward, terminated, truncated = env.reset(seed=seed), 0.0, False, False
    while True:
        row = turn_fields(observation) if facts.names else leaves(observation)
        yield row | {"reward": np.array(reward), "terminated": terminated, "truncated": truncated}
        if terminated or truncated:
            return
        if facts.names:
            action = {name: player.choose(mask) for name, mask in observation["masks"].items()}
        else:
            action = player.choose(fetch_mask(observation, info))
        try:
            result: Any = env.step(action)
        except ValueError as error:
            refuse_old_step(error)
            raise
        require_new_api(result, "step")
        observation, reward, terminated, truncated, info = result
