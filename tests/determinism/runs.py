"""Deterministic runs, whole or interrupted, and what is compared between them."""

import os
import signal
from contextlib import suppress

import pipeline
from pipeline.callbacks import BaseCallback
from tests.determinism.worlds import Drift
from tests.support.running import OnStep, episodes_of

SETTINGS = [
    *["deterministic=true", "device=cpu", "callbacks=[]", "total_steps=500", "env.num_envs=7", "algo.rollout=8"],
    *["algo.batch_size=16", "algo.minibatches=2", "algo.epochs=2", "model=lstm", "model.hidden=[8]", "model.lstm=[8]"],
    "topology.inline=true",
]


def train(run_dir, *overrides, env=Drift, callbacks=()):
    return pipeline.train(env, [*SETTINGS, *overrides], callbacks, run_dir)


def story(result):
    """Its weights, and its episodes without the clock."""
    return result.weights_sha256, result.steps, [row | {"seconds": None} for row in episodes_of(result.run_dir)]


def at_round(number, act):
    return OnStep(lambda callback: callback.n_calls == number and act())


def ctrl_c_every(rounds):
    return OnStep(lambda callback: callback.n_calls % rounds == 0 and os.kill(os.getpid(), signal.SIGINT))


def train_in_pieces(run_dir, *overrides, callbacks=list, rounds=5, **options):
    for start in range(100):
        with suppress(KeyboardInterrupt):
            actors = f"topology.actors={1 + start % 3}"
            result = train(run_dir, *overrides, actors, callbacks=[ctrl_c_every(rounds), *callbacks()], **options)
            assert start > 1
            return result
    raise AssertionError("it never finished")


class Gale(BaseCallback):
    """A curriculum whose calls add up, and which needs its own state."""

    def _init_callback(self):
        self.strength = 0.0

    def checkpoint_state(self):
        return self.strength

    def restore_checkpoint_state(self, state):
        self.strength = state

    def _on_step(self):
        if self.n_calls % 2:
            self.strength += 0.001
            self.training_env.env_method("blow", self.strength, indices=None if self.n_calls % 3 else [1, 5])
        return True
