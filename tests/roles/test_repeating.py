"""Deterministic runs and self-play, with several roles and with teams."""

import json
import signal

import pytest

import pipeline
from pipeline.callbacks import BaseCallback, SelfplayCallback
from tests.roles.runs import episodes_of, metrics_of, train


class Interrupt(BaseCallback):
    def __init__(self, steps):
        self.steps = steps

    def _on_step(self):
        if self.num_time_steps >= self.steps:
            signal.raise_signal(signal.SIGINT)
        return True


def selfplay():
    return [SelfplayCallback(save_freq=150, max_opponents=3)]


@pytest.mark.parametrize(
    ("world", "overrides", "callbacks"),
    [
        ("Office", ["model.critic=central", "model.lstm=[8]", "+policies.boss.algo={rollout:2,batch_size:38}"], list),
        ("Tug", ["model.lstm=[8]"], selfplay),
        ("Tug", ["+env.kwargs.unequal=true", "model.critic=central"], selfplay),
    ],
    ids=["roles", "teams", "unequal sides"],
)
def test_an_interrupted_run_ends_with_the_weights_of_an_undisturbed_one(tmp_path, world, overrides, callbacks):
    settings = ["deterministic=true", "total_steps=2500", "algo.batch_size=48", *overrides]
    whole = train(world, tmp_path / "whole", *settings, "topology.actors=2", callbacks=callbacks(), inline=False)
    for steps in (30, 700, 1500):
        with pytest.raises(KeyboardInterrupt):
            train(world, tmp_path / "cut", *settings, callbacks=[*callbacks(), Interrupt(steps)])
    resumed = train(world, tmp_path / "cut", *settings, "topology.actors=3", callbacks=callbacks())
    assert (resumed.weights_sha256, resumed.roles) == (whole.weights_sha256, whole.roles)


def test_teams_that_share_a_policy_have_one_pool_and_one_result_for_each_game(tmp_path):
    train("Tug", tmp_path, "total_steps=2000", callbacks=[SelfplayCallback(save_freq=500)])
    learner = json.loads((tmp_path / "selfplay/pool.json").read_text())["standings"]["learner"]
    finals = [float(row["return"]) for row in episodes_of(tmp_path) if row["length"] == "4"]
    assert (learner["wins"], learner["draws"], learner["losses"]) == (finals.count(1), 0, finals.count(-1))
    assert len(finals) > 300


def test_unequal_sides_have_a_pool_each_and_learn_against_the_others(tmp_path):
    settings = ["total_steps=6000", "algo.lr=0.01", "+env.kwargs.unequal=true"]
    train("Tug", tmp_path, *settings, callbacks=[SelfplayCallback(save_freq=1000)])
    rows = episodes_of(tmp_path)
    for side, other, strongest in (("red", "blue", 1), ("blue", "red", 2)):
        standings = json.loads((tmp_path / "selfplay" / side / "pool.json").read_text())["standings"]
        newest = pipeline.load_policy(standings["opponents"][-1]["opponent_path"])
        assert newest.role == side and newest.act([side == "red", -1]).action == strongest
        wins = sum(row["role"] == other and row["return"] == "1.0" for row in rows)
        assert standings["learner"]["wins"] == wins > 0
    assert {"Selfplay/red/rating", "Selfplay/blue/rating"} <= metrics_of(tmp_path).keys()


def test_sides_that_cannot_be_told_are_asked_for(tmp_path):
    with pytest.raises(pipeline.ConfigError, match=r"has 3\. Name the two with \+callbacks.selfplay.args.teams="):
        train("Tug", tmp_path / "a", "env.roles=per_agent", callbacks=selfplay())
    teams = SelfplayCallback(teams={"reds": "red_*", "blues": "blue_*"})
    train("Tug", tmp_path / "b", "env.roles=per_agent", "total_steps=300", callbacks=[teams])
    (first,) = (tmp_path / "b/selfplay/reds/opponents").iterdir()
    assert pipeline.load_policy(first, role="red_1").role == "red_1"
