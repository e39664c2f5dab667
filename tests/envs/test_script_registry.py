import gymnasium as gym
import pytest

from tests.support.running import command, episodes_of, train_in_processes
from tests.support.toys import Paid


def test_a_factory_may_make_an_id_that_only_the_script_has_registered(monkeypatch):
    class Own(Paid):
        pass

    monkeypatch.setitem(gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", Own, max_episode_steps=3))
    result = train_in_processes(lambda: gym.make("Own-v0"), "total_steps=32")
    assert {row["length"] for row in episodes_of(result.run_dir)} == {"3"}
    assert command("eval", result.run_dir, "--episodes=1").returncode == 0


def test_a_factory_may_make_an_id_of_a_package_that_only_the_script_has_imported():
    pytest.importorskip("ale_py")
    settings = ["total_steps=1", "topology.envs_per_actor=1"]
    assert train_in_processes(lambda: gym.make("ALE/Pong-v5", obs_type="ram"), *settings).status == "finished"
