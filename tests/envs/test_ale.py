from contextlib import closing

import numpy as np
import pytest

from pipeline.config.schema import EnvConfig
from pipeline.envs.recipe import Recipe

ale_py = pytest.importorskip("ale_py")


def test_the_vector_environment_gives_whole_games_and_clips_for_learning_only():
    config = EnvConfig(id="ALE/Qbert-v5", vector=True, kwargs={"episodic_life": True, "num_threads": 1})
    rewards = set()
    with closing(Recipe.from_config(config).build(0)) as env:
        env.reset(seed=0)
        terminated = [False]
        while not terminated[0]:
            _, reward, terminated, _, info = env.step(np.array([5]))
            rewards.add((reward[0], info.get("training_reward", reward)[0]))
    assert (info["lives"][0], rewards) == (0, {(0, 0), (25, 1)})
