from contextlib import ExitStack, closing

import numpy as np
import pytest

from pipeline.config.schema import EnvConfig
from pipeline.envs.kinds import build_group
from pipeline.envs.probe import probe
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


def test_training_does_not_load_the_rom_again_for_each_episode(monkeypatch):
    recipe = Recipe.from_config(EnvConfig(id="ALE/Pong-v5", kwargs={"max_episode_steps": 1}))
    with ExitStack() as owner:
        group = build_group(recipe, probe(recipe, 0), range(1), 0, owner)
        loads = []
        monkeypatch.setattr(ale_py.AtariEnv, "load_game", lambda env: loads.append(env))
        group.reset()
        episodes = sum(group.step(np.zeros((1, 1), np.float32)).ended[0] for _ in range(6))
    assert (episodes, len(loads)) == (3, 1)


def test_a_factory_that_builds_the_class_itself_is_warned_of():
    recipe = Recipe.from_config(EnvConfig(), lambda: ale_py.AtariVectorEnv("pong", 1, episodic_life=True))
    [caution] = probe(recipe, 0).cautions
    assert "episodic_life" in caution and "reward_clipping" in caution


@pytest.mark.parametrize(("size", "cautions"), [({}, 0), ({"num_envs": 1}, 1)])
def test_the_class_as_the_factory_is_warned_of_only_where_its_options_stay_on(size, cautions):
    recipe = Recipe.from_config(EnvConfig(kwargs={"game": "pong", **size}), ale_py.AtariVectorEnv)
    assert len(probe(recipe, 0).cautions) == cautions
