"""Wrappers that the presets use, and that error messages offer."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np


class KeepElements(gym.ObservationWrapper):
    """Shows only some elements of a Box observation, so that the agent must remember to infer the rest."""

    def __init__(self, env: gym.Env, indices: Sequence[int]) -> None:
        super().__init__(env)
        space = env.observation_space
        assert isinstance(space, gym.spaces.Box)
        self._indices = np.array(indices)
        self.observation_space = gym.spaces.Box(
            space.low[self._indices], space.high[self._indices], dtype=space.low.dtype.type
        )

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[self._indices]


class SumRewards(gym.Wrapper):
    """Makes one agent of a team whose steps give a list of rewards. Where flags are lists too, all must be set."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result: Any = self.env.step(action)
        observation, rewards, terminations, truncations, info = result
        terminated = bool(np.all(terminations))
        ended = bool(np.all(np.logical_or(terminations, truncations)))
        return observation, float(np.sum(rewards)), terminated, ended and not terminated, info
