import pickle
import sys
from dataclasses import replace
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest

from pipeline.envs.registry import FactoryWithRegistry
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


def as_in_a_worker(monkeypatch, factory, spec):
    """Return the factory of a script that has registered `spec`, in a process that has not."""
    with monkeypatch.context() as script:
        script.setitem(gym.registry, spec.id, spec)
        return cloudpickle.loads(cloudpickle.dumps(FactoryWithRegistry(factory)))


def test_an_id_that_the_script_has_registered_again_is_the_scripts(monkeypatch):
    stock = gym.spec("CartPole-v1")
    factory = as_in_a_worker(monkeypatch, lambda: gym.make("CartPole-v1"), replace(stock, max_episode_steps=5))
    assert [factory().spec.max_episode_steps for _ in range(2)] == [5, 5]
    assert gym.spec("CartPole-v1") is stock


def test_the_scripts_id_wins_over_that_of_a_package_that_the_factory_imports(monkeypatch):
    Path("late_package.py").write_text("import gymnasium\ngymnasium.register('Late-v0', 'tests.support.toys:Paid')")
    monkeypatch.syspath_prepend(Path.cwd())
    spec = gym.envs.registration.EnvSpec("Late-v0", Paid, max_episode_steps=3)
    factory = as_in_a_worker(monkeypatch, lambda: gym.make("late_package:Late-v0"), spec)
    try:
        assert [factory().spec.max_episode_steps for _ in range(2)] == [3, 3]
    finally:
        del gym.registry["Late-v0"], sys.modules["late_package"]


def test_no_spec_is_loaded_where_the_script_has_changed_none(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Own-v0", Paid)
    factory = as_in_a_worker(monkeypatch, lambda: gym.make("CartPole-v1"), spec)
    loads = []
    monkeypatch.setattr(pickle, "loads", loads.append)
    factory()
    assert loads == []
