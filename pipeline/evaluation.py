"""Playing whole episodes with a policy, and scoring them."""

import logging
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from pipeline.envs.faults import Fault, require_new_api
from pipeline.envs.group import read_numbers, require_usable_rewards
from pipeline.envs.masks import find_mask_source, mask_fetcher
from pipeline.envs.probe import checked_reset, spaces_of
from pipeline.envs.recipe import Recipe
from pipeline.envs.unbatch import Unbatched
from pipeline.errors import EnvError
from pipeline.policy import Policy
from pipeline.runs.restore import require_spaces

log = logging.getLogger(__name__)


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.returns),
            "mean_return": float(np.mean(self.returns)),
            "std_return": float(np.std(self.returns)),
            "returns": self.returns,
            "lengths": self.lengths,
        }


def evaluate(policy: Policy, recipe: Recipe, episodes: int, seed: int, sample: bool, max_steps: int) -> Scores:
    """Episode i uses seed + i, for the environment and for sampling."""
    built = recipe.build(0)
    scores = Scores()
    with closing(Unbatched(built) if isinstance(built, VectorEnv) else built) as env:
        require_spaces((policy.observation_space, policy.action_space), spaces_of(env))
        for episode_seed in range(seed, seed + episodes):
            scores.returns.append(0.0)
            scores.lengths.append(0)
            try:
                _play(policy, env, episode_seed, sample, max_steps, scores)
            except Fault as fault:
                raise EnvError(f"{recipe.name}, step {scores.lengths[-1]} with seed {episode_seed}: {fault}") from None
    return scores


def _play(policy: Policy, env: gym.Env, seed: int, sample: bool, max_steps: int, scores: Scores) -> None:
    policy.seed(seed)
    observation, info = checked_reset(env, seed)
    fetch_mask = mask_fetcher(find_mask_source(env, env.observation_space, info), env)
    state, reward = None, 0.0
    for _ in range(max_steps):
        action, _, state = policy.act(observation, state, sample, fetch_mask(observation, info), reward)
        scores.lengths[-1] += 1
        require_new_api(result := env.step(action), "step")
        observation, raw_reward, terminated, truncated, info = result
        require_usable_rewards(rewards := read_numbers([raw_reward], np.float64, "reward"))
        scores.returns[-1] += (reward := rewards.item())
        if terminated or truncated:
            return
    log.warning("The episode with seed %d was cut off after %d steps. --max-steps raises that.", seed, max_steps)
