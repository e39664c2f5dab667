"""Wrappers that the presets use."""

from collections.abc import Sequence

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
