"""Environments for deterministic runs. No torch, as actors import this."""

import os
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple


class Drift(gym.Env):
    """Every seed, action and call shows in what follows. Episodes last from 1 to 30 steps, and half are truncated."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float32)
    action_space = Tuple([Discrete(3), Box(-1, 1, (1,), np.float32)])

    def __init__(self, env_index=0, endless=False):
        self.index, self.endless, self.wind = env_index, endless, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.length = self.np_random.normal(size=3), 0, int(self.np_random.integers(1, 31))
        return self.place.astype(np.float32), {}

    def step(self, action):
        if "JITTER" in os.environ and random.SystemRandom().random() < 0.05:
            time.sleep(0.005)
        if self.index == 2 and Path("crash once").exists():
            Path("crash once").unlink()
            os._exit(1)
        self.place = 0.9 * self.place + self.np_random.normal(size=3) * 0.1 + self.wind
        self.place[action[0]] += action[1][0]
        self.steps += 1
        over = self.steps == self.length and not self.endless
        reward = -float(np.abs(self.place).sum())
        return self.place.astype(np.float32), reward, over and self.length % 2 == 0, over and self.length % 2 == 1, {}

    def blow(self, more):
        self.wind += more


class Cursed(Drift):
    """Raises at the third step of environment 1's episodes that are more than 24 steps long."""

    def step(self, action):
        if self.index == 1 and self.length > 24 and self.steps == 2:
            raise RuntimeError("a cursed episode")
        return super().step(action)


class Unseeded(Drift):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + random.SystemRandom().random(), *rest


class Remembering(Drift):
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        observation, info = super().reset(seed=seed)
        return observation + self.episodes, info


class GloballySeeded(Drift):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + np.float32(np.random.random()), *rest
