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

from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import refuse_old_step, require_new_api
from pipeline.envs.masks import MaskReader, mask_fetcher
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
            for row in islice(_play(env, facts, episode_seed), _MOST_STEPS // 2):
                seen.append(row)
                if len(seen) > 1 and time.monotonic() > deadline:
                    break
            steps += len(seen)
    with closing(recipe.build_single(0)) as env:
        for episode_seed, seen in reversed(episodes.items()):
            for step, (was, now) in enumerate(zip(seen, _play(env, facts, episode_seed), strict=False)):
                # Environments that share a process would share the global generators, even if each seeds them.
                random.random(), np.random.random()
                if field := next((name for name in was if not np.array_equal(was[name], now[name])), None):
                    raise EnvError(
                        f"{recipe.name} does not repeat from its seed: with seed {episode_seed} and the same actions, "
                        f"{field} differs at step {step}. Have it draw only from self.np_random, which reset(seed=...) "
                        "seeds, and keep nothing between episodes. Or use deterministic=false."
                    )
    return replace(facts, vector=False, fixed_size=None, spare_rows=True)


def _play(env: gym.Env, facts: EnvFacts, seed: int) -> Iterator[dict[str, Any]]:
    """One episode of random legal actions."""
    reader, codec = ObservationReader(facts.observation_space), ActionCodec(facts.action_space)
    masks, fetch_mask, choose = MaskReader(codec), mask_fetcher(facts.mask_source, env), np.random.default_rng(seed)
    (observation, info), reward, terminated, truncated = env.reset(seed=seed), 0.0, False, False
    while True:
        leaves = zip(reader.leaves, reader.stack([observation]), strict=True)
        row = {leaf.name: values for leaf, values in leaves}
        yield row | {"reward": np.array(reward), "terminated": terminated, "truncated": truncated}
        if terminated or truncated:
            return
        scores = choose.random(masks.size) + 1
        if facts.mask_source:
            scores *= masks.stack([fetch_mask(observation, info)], np.ones(1, bool))[0]
        choices = [part.argmax() for part in np.split(scores, np.cumsum(codec.choice_counts, dtype=int))[:-1]]
        flat = np.array([[*choices, *choose.uniform(-1, 1, codec.continuous_size)]], np.float32)
        try:
            result: Any = env.step(codec.each(flat)[0])
        except ValueError as error:
            refuse_old_step(error)
            raise
        require_new_api(result, "step")
        observation, reward, terminated, truncated, info = result
