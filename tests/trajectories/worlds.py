"""Environments that keep their state in different ways, and a user's episode callback. No torch."""

import json
import os
import random
import threading

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from pipeline.callbacks import EpisodeCallbacks

LENGTH = 12
SLIP_STEP = 7


class Walk(gym.Env):
    """A noisy walk, in which every observation depends on the seed and on all the actions before it."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float32), Discrete(3)

    def __init__(self, length=LENGTH):
        self.length, self.stride = length, 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.place = 0, self.np_random.normal(size=2)
        return self.place.astype(np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), f"there is no action {action}"
        self.steps += 1
        self.place = self.place + self.stride * (action + 1) * self.np_random.normal(size=2)
        info = {"steps": self.steps, "choice": action}
        return self.place.astype(np.float32), float(self.place[0]), self.steps == self.length, False, info

    def lengthen_stride(self, by):
        self.stride += by


class Unseeded(Walk):
    """At `SLIP_STEP`, one field takes a random number that no seed governs."""

    def __init__(self, field):
        super().__init__()
        self.field = field

    def step(self, action):
        observation, reward, *rest = super().step(action)
        slip = random.SystemRandom().random() * (self.steps == SLIP_STEP)
        if self.field == "reward":
            return observation, reward + slip, *rest
        return observation + np.array([slip, slip * 1000], np.float32), reward, *rest


class Hoarder(Walk):
    """Each episode leaves something for the next."""

    def reset(self, *, seed=None, options=None):
        self.stride += 1
        return super().reset(seed=seed)


class Native(Walk):
    """Holds something that cannot be pickled, as the handle of a simulator cannot."""

    def __init__(self):
        super().__init__()
        self.handle = threading.Lock()


class NativeWithHook(Native):
    def snapshot_state(self):
        return self.steps, self.place

    def restore_snapshot_state(self, state):
        self.steps, self.place = state


class NativeWithFaultyHook(NativeWithHook):
    def restore_snapshot_state(self, state):
        self.steps, _ = state


class Diary(EpisodeCallbacks):
    """Writes a line for each hook that is called, in a file for each environment."""

    def __init__(self, author="nobody"):
        self.author = author

    def on_episode_start(self, **kwargs):
        self._write("start", **kwargs)

    def on_episode_step(self, **kwargs):
        self._write("step", **kwargs)

    def on_episode_end(self, **kwargs):
        self._write("end", **kwargs)

    def _write(self, hook, *, env, data_dir, **kwargs):
        line = {"hook": hook, "author": self.author, "pid": os.getpid(), "keywords": sorted(kwargs)}
        line |= {"step": kwargs["step"], "seed": kwargs["seed"], "env_steps": env.unwrapped.steps}
        with (data_dir / f"diary{kwargs['env_index']}.jsonl").open("a") as file:
            print(json.dumps(line), file=file)


class Complainer(EpisodeCallbacks):
    def on_episode_end(self, **kwargs):
        raise RuntimeError("a complaint")
