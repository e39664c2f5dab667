"""Environments and callbacks for the tests of training callbacks. No torch: workers import this."""

import os
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

from pipeline.callbacks import BaseCallback, EvalCallback
from tests.support.running import train_inline
from tests.support.toys import Paid

UPDATE = 32  # steps in a gradient step, where no episode ends
EVERY_UPDATE = [32, 64, 96, 128]  # in a run of the usual length


def endless():
    return Paid(length=10**9)


def train(callbacks, *overrides, env=endless, run_dir="run"):
    """Inline, with only these callbacks."""
    return train_inline(env, "callbacks=[]", *overrides, callbacks=callbacks, run_dir=run_dir)


def saved_steps(folder, prefix):
    return sorted(int(path.name.split("_")[-2]) for path in Path(folder).glob(f"{prefix}_*_steps.safetensors"))


def evaluations(folder="run"):
    with np.load(Path(folder) / "evaluations.npz") as arrays:
        return {name: array.tolist() for name, array in arrays.items()}


class Scripted(Paid):
    """Its episodes return `scores`, one after another."""

    def __init__(self, scores):
        super().__init__(length=1)
        self.scores = iter(scores)

    def reset(self, *, seed=None, options=None):
        self.pay = next(self.scores)
        return super().reset(seed=seed)


def scoring(scores, **arguments):
    """An evaluation after every gradient step, with these results."""
    return EvalCallback(lambda: Scripted(scores), **{"n_eval_episodes": 1, "eval_freq": UPDATE, **arguments})


class Lever(Paid):
    """Pays the action times `pay`, so a greedy score tells one set of weights from another."""

    action_space = Box(-np.inf, np.inf, (1,))

    def __init__(self, pay=1.0, length=1, seconds=0.0):
        super().__init__(pay, length)
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        observation, pay, *rest = super().step(action)
        return observation, pay * float(action[0]), *rest


def slow_lever(notes):
    """Pays for the opposite of what training does, and leaves word of its process."""
    Path(notes).write_text(f"{os.getpid()} {Path('/proc/self/cmdline').read_text()}")
    return Lever(pay=-1.0, seconds=0.1)


class Levelled(Paid):
    def __init__(self, env_index=0):
        super().__init__(pay=0.0)
        self.index = env_index

    def raise_pay(self, to, bonus=0.0):
        self.pay = to + bonus
        return self.index

    def process(self):
        return os.getpid()

    def fail(self):
        raise RuntimeError("no such level")


class Votes(BaseCallback):
    """Asks to stop on the given calls, and on no other."""

    def __init__(self, *calls):
        super().__init__()
        self.calls = calls

    def _on_step(self):
        return self.n_calls not in self.calls


class AtStart(BaseCallback):
    """Keeps what `look(callback)` gives at the start of training."""

    def __init__(self, look):
        super().__init__()
        self.look = look

    def _on_training_start(self):
        self.seen = self.look(self)

    def _on_step(self):
        return True


class Diary(BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.hooks, self.stop_at = [], stop_at

    def _init_callback(self):
        self.hooks.append("init")

    def _on_training_start(self):
        self.hooks.append("start")

    def _on_rollout_start(self):
        self.hooks.append("(")

    def _on_step(self):
        self.hooks.append("step")
        return self.n_calls != self.stop_at

    def _on_rollout_end(self):
        self.hooks.append(")")

    def _on_training_end(self):
        self.hooks.append("end")


class Signature(BaseCallback):
    """Adds a word to signatures.txt in the run folder."""

    def __init__(self, word="unnamed"):
        super().__init__()
        self.word = word

    def _on_training_start(self):
        with (self.agent.run_dir / "signatures.txt").open("a") as file:
            print(self.word, file=file)

    def _on_step(self):
        return True


class Clumsy(BaseCallback):
    def _on_step(self):
        if self.n_calls == 2:
            raise RuntimeError("dropped the ball")
        return True
