"""Small environments for the navigation agent. No torch, as actors import this."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from tests.support.probes import Probe

PIXELS = 6


class Room(gym.Env):
    """Each pixel's depth is drawn by itself, and shows as the brightness of one stripe of the picture."""

    observation_space = Dict(
        rgb=Box(0, 255, (16, 18, 3), np.uint8), velocity=Box(-1, 1, (6,)), depth=Box(0, 7, (2, 3), np.uint8)
    )
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 12))
        return self._show(), {}

    def step(self, action):
        self.left -= 1
        over, reward = self.left == 0, float(self.np_random.normal() * 50)
        return self._show(), reward, over and reward > 0, over and reward <= 0, {}

    def _show(self):
        is_far = self.np_random.integers(2, size=PIXELS)
        rgb = np.broadcast_to(np.repeat(255 * is_far, 3)[None, :, None], (16, 18, 3)).astype(np.uint8)
        depth = (np.arange(PIXELS) + 2 * is_far).astype(np.uint8).reshape(2, 3)
        return {"rgb": rgb, "velocity": self.np_random.uniform(-1, 1, 6).astype(np.float32), "depth": depth}


class Bandit(Probe):
    """One of two arms pays throughout an episode. Only the last action and its reward tell which."""

    def begin(self):
        self.arm = self.np_random.integers(2)

    def judge(self, action):
        return float(action == self.arm), self.steps == 6, False
