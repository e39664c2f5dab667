"""What the stored runs name in their files. It stands for a user's code, so it must never change."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from pipeline.callbacks import BaseCallback


class Corridor(gym.Env):
    """Each step right pays `pay`, and the far end ends the episode. With `cursed_seed`, the second step raises."""

    observation_space, action_space = Box(-20, 20, (2,), np.float32), Discrete(2)

    def __init__(self, cursed_seed):
        self.cursed_seed, self.pay = cursed_seed, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cursed, self.place, self.steps = seed == self.cursed_seed, int(self.np_random.integers(3)), 0
        return self._observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + 2 * int(action) - 1, self.steps + 1
        if self.cursed and self.steps == 2:
            raise RuntimeError("the floor gave way")
        return self._observe(), float(self.pay * action), self.place == 5, False, {"is_success": self.place == 5}

    def _observe(self):
        return np.array([self.place, self.np_random.integers(10)], np.float32)


gym.register("Corridor-v0", f"{__name__}:Corridor", max_episode_steps=9)


class Lights(gym.Env):
    """Random small images. An episode's length follows from its seed, whatever the continuous actions."""

    observation_space, action_space = Box(0, 255, (5, 5, 1), np.uint8), Box(-2, 2, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first_seed, self.steps_left = seed, 5 + seed % 7
        return self._observe(), {}

    def step(self, action):
        self.steps_left -= 1
        return self._observe(), float(action[0] > 0), self.steps_left == 0, False, {"seed": self.first_seed}

    def _observe(self):
        return self.np_random.integers(256, size=(5, 5, 1), dtype=np.uint8)


class Raise(BaseCallback):
    """A curriculum with state: after the first gradient step, and never again, the pay goes up."""

    raised = False

    def _on_step(self):
        if not self.raised:
            self.training_env.set_attr("pay", 3)
            self.raised = True
        return True

    def checkpoint_state(self):
        return {"raised": self.raised}

    def restore_checkpoint_state(self, state):
        self.raised = state["raised"]
