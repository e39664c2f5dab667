"""Probe environments with continuous actions, or masks. No torch: actors import them."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from tests.support.probes import Constant, Cue, Probe, floats


class SteadyPay(Constant):
    action_space = Box(-1, 1, (1,))


class SteeredCue(Cue):
    action_space = Box(-1, 1, (1,))

    def judge(self, action):
        return super().judge(int(action[0] > 0))


class Parabola(Probe):
    """One step, which pays 1 less the square of the distance from 0.5."""

    action_space = Box(-1, 1, (1,))

    def judge(self, action):
        return 1 - float(action[0] - 0.5) ** 2, True, False


class Forbidden(Probe):
    """Two steps that pay the action. Action 2 is allowed only in the first."""

    action_space = Discrete(3)

    def observe(self):
        return floats(self.steps)

    def action_masks(self):
        return np.array([True, True, self.steps == 0])

    def judge(self, action):
        assert action < 2 or self.steps == 1
        return float(action), self.steps == 2, False
