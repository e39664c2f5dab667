"""Small environments that check what they are given. No torch, as actors import this."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import SyncVectorEnv

LENGTH = 5
UNIT = Box(-1, 1, (2,), np.float32)


class Strict(gym.Env):
    """Shows samples of any space, through `distort`, and raises at an action that is not in its action space."""

    def __init__(self, observation_space=UNIT, action_space=None, distort=lambda observation: observation):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = Discrete(2) if action_space is None else action_space
        self.distort = distort

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.steps = 0
        return self.distort(self.observation_space.sample()), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        self.steps += 1
        return self.distort(self.observation_space.sample()), 1.0, self.steps == LENGTH, False, {}


class Paid(gym.Env):
    """Pays `pay` for each of `length` steps, and puts `info` in the last one's info."""

    observation_space, action_space = UNIT, Discrete(2)

    def __init__(self, pay=1.0, length=LENGTH, info=None):
        self.pay, self.length, self.info = pay, length, info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        return np.zeros(2, np.float32), self.pay, over, False, self.info if over else {}


class Telltale(Paid):
    """Its return tells what happened: `level` * 1e6, plus the seed * 1e3, plus the sum of the actions."""

    action_space = Discrete(100)

    def __init__(self, level=0):
        super().__init__()
        self.level = level

    def reset(self, *, seed=None, options=None):
        print("an environment's own output")
        self.opening = self.level * 1_000_000 + seed % 1000 * 1000
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, over, _, info = super().step(action)
        return observation, action + self.opening * over, over, False, info


class OldStep(Paid):
    def step(self, action):
        return np.zeros(2, np.float32), 0.0, False, {}


class OldReset(Paid):
    def reset(self):
        return np.zeros(2, np.float32)


class OneLegal(gym.Env):
    """One action of `actions` is legal at a time, and none once the episode is over. It raises at any other."""

    def __init__(self, source, actions=2000, stuck_at=None):
        self.source, self.stuck_at = source, stuck_at
        self.action_space = Discrete(actions)
        self.observation_space = UNIT
        if source == "observation":
            self.observation_space = Dict({"seen": UNIT, "action_mask": MultiBinary(actions)})
        if source == "method":
            self.action_masks = lambda: self.mask.astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, int(self.np_random.integers(3, 7))
        return self._show()

    def step(self, action):
        assert self.mask[action], f"{action} is illegal"
        self.steps += 1
        observation, info = self._show()
        over = self.steps == self.length
        return observation, 1.0, over and self.length % 2 == 0, over and self.length % 2 == 1, info

    def _show(self):
        self.mask = np.zeros(self.action_space.n, np.int8)
        self.mask[self.np_random.integers(self.action_space.n)] = self.steps not in (self.length, self.stuck_at)
        seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        if self.source == "observation":
            return {"seen": seen, "action_mask": self.mask}, {}
        return seen, {"action_mask": self.mask} if self.source == "info" else {}


class Affine(gym.RewardWrapper):
    def __init__(self, env, times=1.0, plus=0.0):
        super().__init__(env)
        self.times, self.plus = times, plus

    def reward(self, reward):
        return reward * self.times + self.plus


def paid_its_index(env_index):
    return Paid(pay=env_index)


def vectorised(make, mode):
    """A factory of vector environments of any size."""
    return lambda num_envs: SyncVectorEnv([make] * num_envs, autoreset_mode=mode)
