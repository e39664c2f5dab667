"""An environment whose every row says whose it is, and whose reward says which action it received."""

import random
import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

SCALE = 64  # keeps the counters small enough not to saturate a network, and exact in float32


def episode_length(agent, episode):
    return 1 + (3 * agent + 5 * episode) % 11


def receipt(choice, number):
    return 100.0 * choice + number


class Ledger(gym.Env):
    observation_space = Box(-np.inf, np.inf, (6,), np.float32)
    action_space = Tuple([Discrete(5), Box(-np.inf, np.inf, (1,), np.float32)])

    def __init__(self, env_index, longest_sleep=0.0):
        self.agent, self.longest_sleep = env_index, longest_sleep
        self.episode, self.dice = -1, random.Random(env_index)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        return self._show(), {}

    def step(self, action):
        if self.longest_sleep and self.dice.random() < 0.2:
            time.sleep(self.dice.uniform(0, self.longest_sleep))
        self.steps += 1
        over, cut = self.steps == episode_length(self.agent, self.episode), self.episode % 2 == 1
        return self._show(), receipt(action[0], float(action[1][0])), over and not cut, over and cut, {}

    def _show(self):
        counters = np.array([self.agent, self.episode, self.steps]) / SCALE
        return np.concatenate([counters, self.np_random.normal(size=3)]).astype(np.float32)
