import itertools
import random

import numpy as np
import pytest

from pipeline import EnvError
from pipeline.config.schema import EnvConfig
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from pipeline.envs.shared_world import require_separate_worlds
from tests.doctor.patients import OneWorld
from tests.support.running import train_inline
from tests.support.toys import Paid

GENERATOR = random.Random()


def test_environments_that_share_one_world_are_refused_with_a_cure_that_trains():
    with pytest.raises(EnvError, match=r"OneWorld.*share.*topology\.envs_per_actor=1"):
        train_inline(OneWorld)
    assert train_inline(OneWorld, "topology.envs_per_actor=1", "total_steps=1").status == "finished"


class SharesGenerators(Paid):
    def reset(self, *, seed=None, options=None):
        for seeder in (np.random.seed, random.seed, GENERATOR.seed, self.action_space.seed):
            seeder(seed)
        return super().reset(seed=seed)

    def step(self, action):
        self.pay = np.random.random() + random.random() + GENERATOR.random() + self.action_space.sample()
        return super().step(action)


class Unseeded(Paid):
    def step(self, action):
        self.pay = random.SystemRandom().random()
        return super().step(action)


class TakesLevelsInTurn(Paid):
    def __init__(self):
        super().__init__()
        self.levels = itertools.cycle([1, 2])

    def reset(self, *, seed=None, options=None):
        self.pay = next(self.levels)
        return super().reset(seed=seed)


@pytest.mark.parametrize("env", [SharesGenerators, Unseeded, TakesLevelsInTurn])
def test_other_reasons_for_an_episode_to_differ_are_not_taken_for_one_world(env):
    recipe = Recipe.from_config(EnvConfig(), env)
    require_separate_worlds(recipe, probe(recipe, 0), 0, steps=20)
