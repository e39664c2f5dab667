"""Real rounds for a replay buffer, and environments whose every picture says where it is from."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from pipeline.config.schema import AlgoConfig, Config
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from pipeline.ranks.collective import Collective
from pipeline.replay.sample import draw_sample
from pipeline.replay.source import ReplaySource
from tests.learning.harness import train
from tests.support.probes import Counter
from tests.support.running import OnStep

ONLY_COLLECTS = {"algo": "r2d2", "algo.replay_start": 10**9, "algo.batch_size": 32, "topology.envs_per_actor": 4}


def rounds_of(env, settings=None):
    seen = OnStep(lambda callback: copy.deepcopy(callback.locals["batch"]))
    train(env, ONLY_COLLECTS | (settings or {}), [seen], run_dir="collected")
    return seen.seen


def source_for(env, state_size=0, **algo):
    config = Config(algo=AlgoConfig(**{"rollout": 8, "batch_size": 32, "replay_start": 0, "gamma": 0.5} | algo))
    source = ReplaySource(config, Collective(), state_size)
    source.allocate(probe(Recipe.from_config(config.env, env), 0), memory=2**34)
    return source


def filled(env, rounds, **settings):
    source = source_for(env, rounds[0].initial_state.shape[1], **settings)
    for batch in rounds:
        source.add(batch)
    return source


def everything_in(source):
    """One sample with every start, the oldest first."""
    starts = source.buffer.starts
    positions = starts.positions(starts.oldest, len(starts))
    random = np.random.default_rng(0)
    return draw_sample(source.buffer, positions, np.ones(len(positions)), source._config.algo, 0, random)


class Film(Counter):
    """A `Counter` whose observation is the first three pixels of a picture."""

    observation_space = Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        return frame_of(self.index, self.episode, self.steps)


def frame_of(env, episode, step):
    frame = np.full((16, 16), 200, np.uint8)
    frame[0, :3] = env, episode, step
    return frame


def stacked_film(env_index=0):
    return gym.wrappers.FrameStackObservation(Film(env_index), 4)


def stacked_last(env_index=0):
    space = Box(0, 255, (16, 16, 4), np.uint8)
    return gym.wrappers.TransformObservation(stacked_film(env_index), lambda stack: np.moveaxis(stack, 0, -1), space)
