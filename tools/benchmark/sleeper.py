"""An environment that sleeps instead of computing, so that two cores can stand in for many."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

_EPISODE_STEPS = 500


class Sleeper(gym.Env):
    """An environment with CartPole's spaces whose step sleeps. The first `slow_envs` sleep for `slow_seconds`."""

    observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, env_index: int, seconds: float, slow_envs: int = 0, slow_seconds: float = 0.0) -> None:
        self._seconds = slow_seconds if env_index < slow_envs else seconds
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        time.sleep(self._seconds)
        self._steps += 1
        observation = np.full(4, self._steps / _EPISODE_STEPS, np.float32)
        return observation, float(action), self._steps == _EPISODE_STEPS, False, {}
