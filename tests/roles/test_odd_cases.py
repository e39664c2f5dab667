"""Roles with unusual settings, and games in which a role is seldom seen."""

import json

import numpy as np
import pytest

import pipeline
from pipeline.cli import eval as eval_command
from pipeline.envs import scripts
from pipeline.runs.checkpoints import open_checkpoint
from pipeline.training import learners
from tests.roles.runs import train
from tests.roles.worlds import Office


def test_a_checkpoint_opens_though_one_roles_overrides_would_not_fit_the_other(tmp_path):
    own = ["+policies.boss.algo={rollout:2,batch_size:8}", "+policies.worker.algo.rollout=16"]
    first = train("Office", tmp_path, *own, "total_steps=400")
    pipeline.load_policy(tmp_path, role="boss").save(tmp_path / "boss.safetensors")
    assert pipeline.load_policy(tmp_path / "boss.safetensors").config.algo.rollout == 2
    assert train("Office", tmp_path, *own, f"total_steps={first.steps + 1}").steps > first.steps


@pytest.mark.parametrize("algo", [[], ["algo=r2d2", "algo.replay_start=64", "algo.replay_size=2000"]])
def test_a_frozen_role_learns_once_it_is_unfrozen(tmp_path, algo):
    def speaker():
        return [each.tolist() for each in pipeline.load_policy(tmp_path, role="speaker").model.parameters()]

    train("Signals", tmp_path, *algo, "+policies.speaker.frozen=true", "total_steps=300")
    before = speaker()
    allowed = [*algo, "allow_changes=[policies]", "total_steps=1500"]
    with pytest.raises(pipeline.ConfigError, match=r"Not even allow_changes .* policies\.speaker\.init_from"):
        train("Signals", tmp_path, *allowed, "+policies.speaker={frozen:true,init_from:elsewhere}")
    train("Signals", tmp_path, *allowed, "+policies.speaker.frozen=false")
    assert speaker() != before


def test_replay_buffers_that_fit_only_one_by_one_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(learners, "share_of_memory", lambda collective: 20_000_000)
    with pytest.raises(pipeline.ConfigError, match=r"buffers of 3 roles need .* to under \d\d% of"):
        train("Signals", tmp_path, "algo=r2d2", "env.roles=per_agent", "total_steps=100")


@pytest.mark.parametrize("masked", ["guard", "runner"])
def test_a_role_that_is_absent_from_the_first_episode_has_its_own_masks(tmp_path, masked):
    train("Visitor", tmp_path, f"+env.kwargs.masked={masked}", "total_steps=300")
    roles = open_checkpoint(tmp_path)[1].roles
    assert [role for role, stored in roles.items() if stored.mask_source] == [masked]


def test_a_game_in_which_only_scripts_act_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "_MOST_STEPS_ALONE", 50)
    alone = ["+env.kwargs.period=1000000", "+env.scripts.runner=tests.roles.worlds:stand_still"]
    with pytest.raises(pipeline.PipelineError, match=r"Only the agents of env\.scripts, runner, have acted"):
        train("Visitor", tmp_path, *alone, "total_steps=100")


def test_one_named_role_from_self_play_is_scored_against_a_random_player(tmp_path, capsys):
    settings = ["env=tictactoe", "callbacks=[selfplay]", "env.roles=by_name", "topology.inline=true", "total_steps=200"]
    pipeline.train(None, settings, run_dir=tmp_path)
    eval_command.main([str(tmp_path), "--episodes=8", "--json"])
    assert any(json.loads(capsys.readouterr().out.splitlines()[-1])["returns"])  # against itself, each game sums to 0


def test_a_roles_policy_is_built_without_a_run_and_a_run_starts_from_it(tmp_path):
    settings = ["model.hidden=[16]", "model.critic=central", "+policies.boss.model.lstm=[8]"]
    with pytest.raises(pipeline.ConfigError, match="a policy for each of worker, boss"):
        pipeline.new_policy(Office, settings)
    boss = pipeline.new_policy(Office, [*settings, "seed=5"], role="boss")
    boss.save(tmp_path / "boss.safetensors")
    frozen = [f"+policies.boss.init_from={tmp_path}/boss.safetensors", "+policies.boss.frozen=true"]
    train("Office", tmp_path / "run", *settings, *frozen, "total_steps=200")
    observation = np.ones(3, np.float32)
    after = pipeline.load_policy(tmp_path / "run", role="boss").act(observation)
    assert after.state.any()
    assert np.array_equal(after.state, boss.act(observation).state)
