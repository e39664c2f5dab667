"""`env=popgym` and `env=minigrid`."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import pipeline
from pipeline import ConfigError
from pipeline.envs.minigrid import CachedViews, SymbolicView
from tests.support.running import command

SMALL = ["topology.inline=true", "env.num_envs=2", "algo.rollout=16", "algo.batch_size=32", "total_steps=64"]


@pytest.mark.parametrize(
    ("preset", "env_id"), [("popgym", "popgym-AutoencodeEasy-v0"), ("minigrid", "MiniGrid-Empty-5x5-v0")]
)
def test_an_id_needs_no_module_before_it(preset, env_id):
    pytest.importorskip(preset)
    done = command("train", f"env={preset}", f"env.id={env_id}", *SMALL, "callbacks=[]", "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    assert "first_input" in pipeline.load_policy("run").model.layout.state


def test_minigrids_cells_are_one_hot_and_lose_nothing():
    pytest.importorskip("minigrid")
    env = SymbolicView(gym.make("MiniGrid-DoorKey-5x5-v0"))
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(50):
        observation = env.step(env.action_space.sample())[0]
        assert observation in env.observation_space
        raw = env.unwrapped.gen_obs()
        codes = [part.argmax(-1) for part in np.split(observation[:-4].reshape(7, 7, 21), [11, 17], axis=-1)]
        np.testing.assert_array_equal(np.stack(codes, -1), raw["image"])
        assert (observation.sum(), observation[-4:].argmax()) == (7 * 7 * 3 + 1, raw["direction"])


@pytest.mark.parametrize("task", ["MemoryS11", "DoorKey-5x5", "Dynamic-Obstacles-6x6", "KeyCorridorS3R1", "Empty-8x8"])
def test_a_cached_view_is_the_one_that_minigrid_computes(task):
    pytest.importorskip("minigrid")
    plain = gym.make(f"MiniGrid-{task}-v0")
    cached = CachedViews(gym.make(f"MiniGrid-{task}-v0"))
    plain.action_space.seed(0)
    for seed in range(6):
        np.testing.assert_equal(cached.reset(seed=seed), plain.reset(seed=seed))
        cached = copy.deepcopy(cached)  # as a snapshot does
        for _ in range(100):
            action = plain.action_space.sample()
            np.testing.assert_equal(cached.step(action), plain.step(action))


def test_minigrids_wrapper_refuses_another_environment():
    with pytest.raises(ConfigError, match="Use env=gym"):
        SymbolicView(gym.make("CartPole-v1"))
