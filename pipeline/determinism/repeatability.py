"""Finding out, before a deterministic run, whether an episode follows from its seed and actions alone."""

import random
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pipeline.envs.cautions import normalizer_cautions
from pipeline.envs.probe import EnvFacts, probe
from pipeline.envs.random_episode import first_difference, play_at_random
from pipeline.envs.recipe import Recipe
from pipeline.errors import EnvError

_MOST_STEPS = 300  # of each of the two passes
_MOST_SECONDS = 1.5
_CURE = "Have it draw only from self.np_random, which reset(seed=...) seeds, and keep nothing between episodes."


def probe_repeatable(recipe: Recipe, seed: int) -> EnvFacts:
    return require_repeatable(recipe, probe(recipe, seed), seed)


def require_repeatable(recipe: Recipe, facts: EnvFacts, seed: int) -> EnvFacts:
    """Refuse an environment that does not repeat, and return the facts of any other when it is taken singly.

    A vector environment cannot seed each episode by itself. The same episodes are played twice, the second time in
    the reverse order, so that each has another one before it.
    """
    first_seed = seed % 2**30
    episodes: dict[int, list[dict[str, Any]]] = {}
    with closing(recipe.build_single(0)) as env:
        deadline = time.monotonic() + _MOST_SECONDS
        steps = 0
        while len(episodes) < 2 or (steps < _MOST_STEPS and time.monotonic() < deadline):
            episode_seed = first_seed + len(episodes)
            seen = episodes.setdefault(episode_seed, [])
            for row in islice(play_at_random(env, facts, episode_seed), _MOST_STEPS // 2):
                seen.append(row)
                if len(seen) > 1 and time.monotonic() > deadline:
                    break
            steps += len(seen)
    with closing(recipe.build_single(0)) as env:
        for episode_seed, seen in reversed(episodes.items()):
            for step, (was, now) in enumerate(zip(seen, play_at_random(env, facts, episode_seed), strict=False)):
                # Environments that share a process would share the global generators, even if each seeds them.
                random.random()
                np.random.random()
                field = first_difference(was, now)
                if field:
                    cure = " ".join(normalizer_cautions(env)) or _CURE
                    raise EnvError(
                        f"{recipe.name} does not repeat from its seed: with seed {episode_seed} and the same actions, "
                        f"{field} differs at step {step}. {cure} Or use deterministic=false."
                    )
    return replace(facts, vector=False, fixed_size=None, spare_rows=not facts.names, seed_once=False)
