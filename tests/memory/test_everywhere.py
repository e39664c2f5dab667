"""`model=ssm`, `model=attention` and the previous action and reward, in whole runs."""

from itertools import pairwise

import numpy as np
import pytest
import torch

import pipeline
from pipeline import ConfigError
from pipeline.algorithms.objective import Objective
from pipeline.trajectories import Trajectory
from tests.learning.harness import FROZEN, Recorder, one_thread, train  # noqa: F401
from tests.memory.uses import resume_evaluate_play_and_export
from tests.support.probes import Constant, Counter, Cue, laid_out

SSM = {"model": "ssm", "model.memory.widths": "[32]"}
ATTENTION = {"model": "attention", "model.memory.widths": "[16]", "model.memory.window": 6}
PREVIOUS = {"model.previous_action": True, "model.previous_reward": True}
each_core = pytest.mark.parametrize("core", [SSM, ATTENTION], ids=["ssm", "attention"])


def assert_the_learner_sees_what_the_predictor_saw(env, settings):
    run = Recorder()
    train(env, FROZEN | {"total_steps": 200} | settings, [run])
    assert any(batch.initial_state.any() for batch in run.batches)
    for batch in run.batches:
        log_probs, _, values, _ = Objective(run.model).evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid])


@each_core
def test_it_remembers_a_cue(core):
    goal = {"algo.lr": 0.003, "algo.batch_size": 128, "total_steps": 80_000, "target_return": 0.95}
    assert train(Cue, core | goal).status == "stopped"


@each_core
@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        ("single", PREVIOUS | {"model.shared_encoder": False, "model.memory.widths": "[8,4]"}),
        ("SAME_STEP", PREVIOUS),
        ("single", {"algo.rollout": 1024, "algo.batch_size": 1024, "topology.envs_per_actor": 1, "total_steps": 3000}),
    ],
    ids=["two towers", "vector", "long rollouts"],
)
def test_the_learner_sees_what_the_predictor_saw(core, layout, settings):
    assert_the_learner_sees_what_the_predictor_saw(laid_out(layout, Counter), core | settings)


@each_core
def test_the_learner_sees_what_the_predictor_saw_in_a_game(core):
    games = pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe")
    assert_the_learner_sees_what_the_predictor_saw(games.env, core | PREVIOUS)


@pytest.mark.parametrize("model", ["feedforward", "lstm", "gru"])
@pytest.mark.parametrize("key", PREVIOUS)
def test_any_model_takes_the_previous_action_or_reward(model, key):
    assert_the_learner_sees_what_the_predictor_saw(Counter, {"model": model, key: True})


@pytest.mark.parametrize("key", PREVIOUS)
def test_the_navigation_agent_can_do_without_either(key):
    run = Recorder()
    train(Counter, {"model.core": "nav", "model.lstm": "[4,4]", key: False, "total_steps": 1}, [run])
    assert {f"model.{part}" for part in run.model.layout.state} & set(PREVIOUS) == set(PREVIOUS) - {key}


@each_core
def test_it_resumes_exactly_evaluates_plays_and_exports(core, capsys, monkeypatch):
    inputs = resume_evaluate_play_and_export(core | PREVIOUS, capsys, monkeypatch)
    memory = ["h0", "first_input"] if core is SSM else ["cache0", "step"]
    assert [port["name"] for port in inputs] == ["observation", *memory, *(key[6:] for key in PREVIOUS)]


def test_the_largest_state_trains_and_a_larger_one_is_refused():
    settings = ATTENTION | {"model.memory.widths": "[256]", "topology.envs_per_actor": 2, "total_steps": 1}
    result = train(Constant, settings | {"model.memory.window": 4095})
    assert np.size(pipeline.load_policy(result.run_dir).act([1]).state) == 4095 * 256 + 1
    with pytest.raises(ConfigError, match=r"1,048,577 floats .* the largest is 1,048,576.*shorter window"):
        train(Constant, settings | {"model.memory.window": 4096}, run_dir="larger")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (SSM | {"model.memory.widths": "[7]"}, "Use multiples of 2"),
        (SSM | {"model.memory.widths": "[1000000]"}, r"widest part comes from model.memory.widths"),
        (ATTENTION | {"model.memory.widths": "[6]"}, "Use multiples of 4"),
        (ATTENTION | {"model.memory.window": 0}, "model.memory.window=0 is not allowed"),
        (ATTENTION | {"model.memory.window": 10**12}, "the largest is 1,048,576"),
        (ATTENTION | {"model.memory.heads": 1.5}, "model.memory.heads=1.5 is not allowed"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        train(Constant, settings)


@each_core
def test_a_snapshot_holds_the_state_that_the_policy_reaches_by_itself(core):
    result = train("CartPole-v1", core | FROZEN | {"snapshots": "every_step"})
    policy = pipeline.load_policy(result.run_dir)
    record = max(Trajectory.find(result.run_dir), key=len)
    snapshots = [record.snapshot(step) for step in record.snapshot_steps()]
    assert len(snapshots) > 8
    for before, after in pairwise(snapshots):
        assert after.agent.state == pytest.approx(policy.act(before.observation, before.agent.state).state, abs=1e-5)
