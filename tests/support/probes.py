"""Small environments, each of which shows up one way for learning to go wrong. No torch: actors import them."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

LAYOUTS = ["single", "NEXT_STEP", "SAME_STEP", "DISABLED"]


def laid_out(layout, build, size=None):
    """A factory of `build(env_index)`, or of vectors of them in one autoreset mode. `size` fixes their size."""
    if layout == "single":
        return build

    def vector(num_envs, env_index):
        builds = [partial(build, env_index=env_index + offset) for offset in range(num_envs)]
        return SyncVectorEnv(builds, autoreset_mode=AutoresetMode[layout])

    return vector if size is None else lambda env_index: vector(size, env_index)


def has_spare_rows(layout):
    return layout in ("single", "NEXT_STEP")


def floats(*values):
    return np.array(values, np.float32)


class Probe(gym.Env):
    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, env_index=0):
        self.index, self.episode, self.steps = env_index, -1, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        self.begin()
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward, terminated, truncated = self.judge(action)
        return self.observe(), reward, terminated, truncated, {}

    def begin(self):
        pass

    def observe(self):
        return floats(1)

    def judge(self, action):
        """The reward, terminated and truncated."""
        raise NotImplementedError


class Constant(Probe):
    """One observation and a reward of 1, until the time limit."""

    def __init__(self, env_index=0, length=5, terminates=False):
        super().__init__(env_index)
        self.length, self.terminates = length, terminates

    def judge(self, action):
        over = self.steps == self.length
        return 1.0, over and self.terminates, over


class Counter(Probe):
    """Shows (environment, episode, step). All that it does follows from those and the action."""

    observation_space = Box(0, np.inf, (3,))
    action_space = Discrete(3)
    # They sum to 21, or 27 with spare rows, so that the ends drift through a rollout of 8.
    LENGTHS = (1, 2, 3, 1, 9, 5)

    @classmethod
    def length(cls, env, episode):
        return cls.LENGTHS[(env + episode) % len(cls.LENGTHS)]

    @staticmethod
    def flags(episode):
        """Terminated and truncated, at the episode's end."""
        return [(False, True), (True, False), (False, True), (True, True), (False, True)][episode % 5]

    @staticmethod
    def reward(env, episode, step, action):
        return float(((episode * 16 + step) * 16 + env) * 4 + action)

    def observe(self):
        return floats(self.index, self.episode, self.steps)

    def judge(self, action):
        over = self.steps == self.length(self.index, self.episode)
        flags = self.flags(self.episode) if over else (False, False)
        return self.reward(self.index, self.episode, self.steps - 1, action), *flags


class Cue(Probe):
    """Shows a side at the start, and pays 1 for naming it on the last step. Without memory, the best is 0.5."""

    observation_space = Box(-1, 1, (2,))
    LENGTH = 5

    def begin(self):
        self.side = int(self.np_random.integers(2))

    def observe(self):
        return floats((2 * self.side - 1) * (self.steps == 0), self.steps == self.LENGTH - 1)

    def judge(self, action):
        over = self.steps == self.LENGTH
        return float(over and action == self.side), over, False


class FarFromZero(Probe):
    """Shows 999 or 1001, and pays 1 for saying which, ten times."""

    def observe(self):
        self.side = int(self.np_random.integers(2))
        return floats(999 + 2 * self.side)

    def judge(self, action):
        return float(action == self.side), self.steps == 10, False


class Aim(Probe):
    """Shows a point between 2 and 6, and charges the distance to it, ten times. Ignoring it costs 10."""

    action_space = Box(0, 8, (1,))

    def observe(self):
        self.point = self.np_random.uniform(2, 6)
        return floats(self.point)

    def judge(self, action):
        assert action in self.action_space
        return -abs(float(action[0]) - self.point), self.steps == 10, False


class OneLegalAction(Probe):
    observation_space = Dict(action_mask=Box(0, 1, (5,), np.int8))
    action_space = Discrete(5, start=-2)

    def observe(self):
        return {"action_mask": np.eye(5, dtype=np.int8)[self.np_random.integers(5)]}

    def judge(self, action):
        return 0.0, self.steps == 3, False


class Poisoned(Probe):
    """Environment 2 returns `value` as its `field` on step 7 of episode 3."""

    def __init__(self, env_index=0, field="reward", value=np.nan):
        super().__init__(env_index)
        self.field, self.value = field, value

    def unless_poisoned(self, field, sound):
        return self.value if (self.index, self.episode, self.steps, field) == (2, 2, 7, self.field) else sound

    def observe(self):
        return floats(self.unless_poisoned("observation", self.steps))

    def judge(self, action):
        return self.unless_poisoned("reward", 1.0), self.steps == 10, False


class Random(Probe):
    """Any spaces, with random observations."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space

    def observe(self):
        return self.observation_space.sample()

    def judge(self, action):
        assert action in self.action_space
        return 1.0, False, self.steps == 5
