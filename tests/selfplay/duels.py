"""A small two-player game, and self-play runs of it."""

import dataclasses
import json
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

from pipeline.callbacks import BaseCallback
from pipeline.runs.checkpoints import load_checkpoint, save_checkpoint
from pipeline.selfplay import BaseSampleStrategy
from tests.support.running import DEADLINE_SECONDS, eventually, train_inline

DUEL = "env.factory=tests.selfplay.duels:Duel"
SEAT, THEIR_LAST = range(2)  # of an observation


class Duel(ParallelEnv):
    """Three times, both name 0, 1 or 2, and the higher number gains a point. Each sees the other's last, or -1."""

    def __init__(self):
        self.metadata, self.render_mode, self.possible_agents = {"name": "duel"}, None, ["left", "right"]
        self._spaces = Box(-1, 2, (2,), np.float32), Discrete(3)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def reset(self, seed=None, options=None):
        self.agents, self.moves = list(self.possible_agents), 0
        return self._observe(-1, -1), {"left": {}, "right": {}}

    def step(self, actions):
        self.moves += 1
        left, right, over = int(actions["left"]), int(actions["right"]), self.moves == 3
        lead, names = float(np.sign(left - right)), self.possible_agents
        self.agents = [] if over else self.agents
        ends = dict.fromkeys(names, over), dict.fromkeys(names, False)
        return self._observe(left, right), {"left": lead, "right": -lead}, *ends, {"left": {}, "right": {}}

    def _observe(self, left, right):
        return {"left": np.array([0, right], np.float32), "right": np.array([1, left], np.float32)}


def duel_in_turns():
    return parallel_to_aec(Duel())


class Oldest(BaseSampleStrategy):
    def sample_opponent(self, opponents):
        return opponents[0]


def selfplay(**arguments):
    return [f"callbacks.selfplay.args.{name}={value}" for name, value in arguments.items()]


def train(*overrides, run_dir="run", callbacks=(), **arguments):
    settings = ["env=gym", DUEL, "callbacks=[selfplay]", *selfplay(**{"save_freq": 32} | arguments), *overrides]
    return train_inline(None, *settings, run_dir=run_dir, callbacks=callbacks)


def standings_in(pool="run/selfplay"):
    return json.loads((Path(pool) / "pool.json").read_text())["standings"]


def members_of(standings):
    return [opponent["opponent_id"] for opponent in standings["opponents"] if opponent["left"] is None]


def games_of(player):
    return player["wins"] + player["draws"] + player["losses"]


def write_changed(source, target, **changes):
    """Each of `changes` is a function from a field of the checkpoint to its new value."""
    checkpoint = load_checkpoint(Path(source))
    fields = {name: change(getattr(checkpoint, name)) for name, change in changes.items()}
    save_checkpoint(Path(target), dataclasses.replace(checkpoint, **fields))


def always(action):
    """For `write_changed`: weights that take only that action."""

    def change(model):
        bias = model["policy_head.linear.bias"].clone()
        bias[action] = 100
        return {**model, "policy_head.linear.bias": bias}

    return change


class Leash(BaseCallback):
    """Slows a run, so that it leaves the cores to the test, and stops it on request."""

    def __init__(self):
        self.stop, self.opponents = threading.Event(), []

    def _on_step(self):
        self.opponents += self.locals["episodes"].opponents
        return not self.stop.wait(0.01)


@contextmanager
def running(run_dir, *overrides, callbacks=()):
    """An endless run with an API, in a thread. Gives its address and its leash."""
    leash, published = Leash(), run_dir / "selfplay_api.json"
    settings = ["env=gym", DUEL, "total_steps=1e9", *overrides]
    options = {"run_dir": run_dir, "callbacks": [leash, callbacks]}
    thread = threading.Thread(target=train_inline, args=(None, *settings), kwargs=options)
    thread.start()
    try:
        eventually(lambda: published.exists() or not thread.is_alive())
        yield json.loads(published.read_text())["address"], leash
    finally:
        leash.stop.set()
        thread.join(DEADLINE_SECONDS)
