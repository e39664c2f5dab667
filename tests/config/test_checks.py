"""Settings that are refused, and that nothing has been started or written when they are."""

import re
from pathlib import Path

import pytest
import torch

import pipeline
from pipeline import ConfigError
from pipeline.config.parse import parse_config


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"totl_steps": 1}, "Did you mean total_steps?"),
        ({"algo": {"gama": 0.9}}, "Did you mean algo.gamma?"),
        ({"total_steps": "many"}, "total_steps=many"),
        ({"total_steps": 1.5}, "total_steps=1.5"),
        ({"total_steps": float("inf")}, "total_steps=inf"),
        ({"total_steps": 0}, "total_steps=0"),
        ({"max_seconds": -1}, "max_seconds=-1"),
        ({"target_return": float("nan")}, "target_return=nan"),
        ({"seed": None}, "seed=null"),
        ({"seed": True}, "seed=True"),
        ({"seed": -1}, "seed=-1"),
        ({"device": "gpu"}, "device=gpu"),
        ({"algo": 3}, "algo=3"),
        ({"algo": {"lr": float("nan")}}, "algo.lr=nan"),
        ({"algo": {"gamma": 1.1}}, "algo.gamma=1.1"),
        ({"algo": {"rollout": 0}}, "algo.rollout=0"),
        ({"algo": {"returns": "td"}}, "gae, vtrace, nstep"),
        ({"algo": {"rollout": 32, "batch_size": 100}}, "Try algo.batch_size=128"),
        ({"model": {"hidden": 64}}, "model.hidden=64"),
        ({"model": {"hidden": [64, "wide"]}}, "model.hidden[1]=wide"),
        ({"model": {"lstm": [0]}}, "model.lstm=[0]"),
        ({"model": {"encoder": {"width": 3}}}, "_target_"),
        ({"topology": {"inline": 2}}, "topology.inline=2"),
        ({"topology": {"actors": 0}}, "topology.actors=0"),
        ({"env": {"wrappers": ["my.Wrapper"]}}, "_target_"),
        ({"env": {"id": "CartPole-v1", "factory": "my:make"}}, "both set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setting_is_refused_by_name(settings, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        parse_config(settings)


def test_all_problems_are_reported_together():
    with pytest.raises(ConfigError, match=r"(?s)(?=.*sede)(?=.*total_steps)(?=.*algo\.gamma)"):
        parse_config({"sede": 1, "total_steps": "many", "algo": {"gamma": 2}})


def test_a_whole_float_counts_as_a_whole_number():
    assert repr(parse_config({"total_steps": 1e6}).total_steps) == "1000000"


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ("totl_steps=1", "totl_steps"),
        ("+totl_steps=1", "totl_steps"),
        ("env=cartpool", "cartpole"),
        ("seed=1,2", "seed=1,2"),
        ("seed", "seed"),
        ("model.hidden=[64", "model.hidden"),
        ("seed=${nothing}", "nothing"),
        ("env.name=${nothing}", "nothing"),
        ("env=gym", "env.id"),
        ("env.id=CartPoel-v1", "CartPole-v1"),
        ("env.wrappers=[{_target_:gymnasium.wrappers.TimeLimt}]", "TimeLimit"),
        ("env.wrappers=[{_target_:gymnasium.wrappers.TimeLimit,max_steps:3}]", "max_episode_steps"),
        ("env.wrappers=[{_target_:gymnasium.wrappers.TimeLimit}]", "max_episode_steps"),
        ("model.encoder={_target_:nowhere.Net}", "nowhere"),
        ("topology.envs_per_actor=1000000", "envs_per_actor"),
        ("topology.actors=3 env.num_envs=2", "topology.actors=3"),
        ("init_from=nowhere", "nowhere"),
        ("+callbacks.mine={id:Progres}", "Progres"),
        (f"device=cuda:{torch.cuda.device_count()}", "device=cuda"),
    ],
)
def test_a_bad_override_is_refused_before_the_run_begins(overrides, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        pipeline.train(None, overrides.split(), run_dir="run")
    assert not Path("run").exists()  # which is claimed before any process starts
