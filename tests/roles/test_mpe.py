import importlib
import pkgutil
import re

import mpe2
import pytest

import pipeline

GAMES = [module.name for module in pkgutil.iter_modules(mpe2.__path__) if re.search(r"_v\d+$", module.name)]


@pytest.mark.parametrize("game", GAMES)
def test_every_particle_game_trains_without_a_wrapper(tmp_path, game):
    env = importlib.import_module(f"mpe2.{game}").parallel_env()
    sizes = ["env.num_envs=2", "algo.rollout=4", "algo.batch_size=8", "algo.minibatches=1", "algo.epochs=1"]
    settings = [*sizes, f"total_steps={24 * len(env.possible_agents)}", "topology.inline=true", "callbacks=[]"]
    factory = f"env.factory=mpe2.{game}:parallel_env"
    result = pipeline.train(None, ["env=mpe", factory, "model.critic=central", *settings], run_dir=tmp_path)
    assert result.status == "finished"
    for role in result.roles or [None]:
        assert pipeline.load_policy(tmp_path, role=role).weights_version > 0
