"""`env=popgym` and `env=minigrid`."""

import gymnasium as gym
import numpy as np
import pytest

import pipeline
from pipeline import ConfigError
from pipeline.envs.minigrid import SymbolicView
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


def test_minigrids_cells_are_choices_and_lose_nothing():
    pytest.importorskip("minigrid")
    env = SymbolicView(gym.make("MiniGrid-DoorKey-5x5-v0"))
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(50):
        observation = env.step(env.action_space.sample())[0]
        assert observation in env.observation_space
        np.testing.assert_array_equal(observation["image"], env.unwrapped.gen_obs()["image"])


def test_minigrids_wrapper_refuses_another_environment():
    with pytest.raises(ConfigError, match="Use env=gym"):
        SymbolicView(gym.make("CartPole-v1"))
