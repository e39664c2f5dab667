"""Environments and callbacks for the tests of recovery and resuming. No torch: workers import this."""

import json
import logging
import os
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from pipeline.callbacks import BaseCallback
from tests.support.mishaps import MISHAPS
from tests.support.toys import Paid

LENGTH, FATAL_STEP = 7, 4


class Fragile(gym.Env):
    """Has the mishap that the file `order` names, once, and first writes what led to it in `last_words`.

    It shows its process, its episode and its step, by which a test tells whether two rows belong together.
    """

    observation_space, action_space = Box(0, np.inf, (3,), np.float32), Discrete(100)

    def __init__(self, env_index=0, order="order", victim=1):
        self.order, self.is_victim = Path(order), env_index == victim
        self.pay, self.episode = 1.0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.story, self.episode = {"seed": seed, "actions": []}, self.episode + 1
        return self._show(), {}

    def step(self, action):
        self.story["actions"].append(int(action))
        steps = len(self.story["actions"])
        if steps == FATAL_STEP and self.is_victim and self.order.exists() and (mishap := self.order.read_text()):
            self.order.with_name("last_words").write_text(json.dumps(self.story))
            self.order.unlink()
            MISHAPS[mishap]()
        return self._show(), self.pay, steps == LENGTH, False, {}

    def add_pay(self, more):
        self.pay += more

    def _show(self):
        return np.array([os.getpid(), self.episode, len(self.story["actions"])], np.float32)


class Doomed(Paid):
    """Has its mishap at the 50th step of every life, and so after some training."""

    def __init__(self, mishap):
        super().__init__()
        self.mishap, self.age = mishap, 0

    def step(self, action):
        self.age += 1
        if self.age == 50:
            MISHAPS[self.mishap]()
        return super().step(action)


class Ponderous(Paid):
    """Healthy, and slow. Only the first is slow to build, since an actor builds one after another."""

    def __init__(self, env_index):
        super().__init__()
        time.sleep(20 if env_index == 0 else 0)

    def step(self, action):
        time.sleep(2)
        return super().step(action)


class Detached(Paid):
    """Starts a simulator in a session of its own, never ends it, and lists it in the file `simulators`."""

    def __init__(self):
        super().__init__()
        simulator = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with Path("simulators").open("a") as file:
            print(simulator.pid, file=file)

    def step(self, action):
        time.sleep(0.001)
        return super().step(action)


def stamped(stamp):
    return Paid()


class Script(BaseCallback):
    """Takes a generator one `yield` further after each gradient step, and stops training at its end."""

    def __init__(self, play):
        super().__init__()
        self._play = play

    def _on_training_start(self):
        self._moves = self._play(self)

    def _on_step(self):
        return next(self._moves, "the end") != "the end"


def until(condition):
    while not condition():
        yield


class Tally(BaseCallback):
    """Keeps the step count of every call, over all resumes."""

    def _init_callback(self):
        self.seen, self.hooks = [], ["init"]

    def checkpoint_state(self):
        return {"seen": self.seen}

    def restore_checkpoint_state(self, state):
        self.seen = state["seen"]
        self.hooks.append("restore")

    def _on_training_start(self):
        self.hooks.append("start")

    def _on_step(self):
        self.seen.append(self.num_time_steps)
        return True


class Warnings(logging.Handler):
    """Collects what is logged as a warning or worse, in a fixture that outlives `caplog`."""

    def __enter__(self):
        self.messages = []
        self.setLevel(logging.WARNING)
        logging.getLogger().addHandler(self)
        return self.messages

    def __exit__(self, *_):
        logging.getLogger().removeHandler(self)

    def emit(self, record):
        self.messages.append(record.getMessage())
