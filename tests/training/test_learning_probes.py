"""Real runs on environments whose right answer is known."""

from functools import partial

import numpy as np
import pytest
import torch

import pipeline
from pipeline.evaluation import Evaluation
from tests.learning.harness import PROCESSES, Recorder, evaluate_in_new_process, one_thread, train  # noqa: F401
from tests.support.probes import LAYOUTS, Aim, Constant, Cue, FarFromZero, floats, laid_out

WIDE = {"topology.envs_per_actor": 32, "algo.batch_size": 256}
SETTLING = {"total_steps": 12_000, "algo.lr": 0.02, "algo.lr_final_scale": 0}
# Episodes of 5 steps never fit in a rollout of 4.
CUE = WIDE | PROCESSES | {"algo.rollout": 4, "algo.epochs": 2, "algo.lr": 0.01, "topology.envs_per_actor": 16}


def scores_of(policy, env, episodes):
    return Evaluation(policy, sample=False, max_steps=100).run(env(), "probe", range(episodes)).returns


def learnt_value(env, settings):
    return pipeline.load_policy(train(env, SETTLING | settings).run_dir).act(floats(1)).value


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_value_of_a_truncated_reward_stream_tends_to_ten(layout):
    assert learnt_value(laid_out(layout, Constant), {}) == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_with_an_lstm_the_value_of_a_truncated_reward_stream_tends_to_ten(layout):
    assert learnt_value(laid_out(layout, Constant), {"model.lstm": "[8]"}) == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("settings", [{"algo": "impala"}, {"algo": "a3c"}, {"model.normalize_returns": False}], ids=str)
def test_the_value_tends_to_ten_with_other_returns_too(settings):
    assert learnt_value(Constant, settings) == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_termination_wins_when_both_flags_are_set(layout):
    """With no clock to see, the value is the mean over the five steps of what is left of the episode."""
    left = np.mean([(1 - 0.9**steps) / 0.1 for steps in range(1, 6)])
    settings = {"algo.gae_lambda": 1.0, "algo.rollout": 30, "algo.batch_size": 240}
    assert learnt_value(laid_out(layout, partial(Constant, terminates=True)), settings) == pytest.approx(left, abs=0.1)


def test_an_lstm_recalls_a_cue_in_training_and_in_a_new_process():
    result = train(Cue, CUE | {"model.lstm": "[32]", "target_return": 0.99, "total_steps": 500_000})
    assert result.status == "stopped"
    assert evaluate_in_new_process(result.run_dir, 50)["mean_return"] == 1


def test_a_feedforward_model_cannot_recall_a_cue():
    result = train(Cue, CUE | {"topology.inline": True, "total_steps": 20_000})
    assert 0.3 < result.mean_return < 0.7
    assert 0.35 < np.mean(scores_of(pipeline.load_policy(result.run_dir), Cue, 200)) < 0.65


def test_a_continuous_action_is_learnt_within_its_bounds():
    result = train(Aim, WIDE | {"algo.gamma": 0, "algo.epochs": 4, "target_return": -4, "total_steps": 200_000})
    policy = pipeline.load_policy(result.run_dir)
    assert result.status == "stopped"
    assert [policy.act(floats(point)).action[0] for point in (3, 4, 5)] == pytest.approx([3, 4, 5], abs=0.5)


class TestObservationsNearAThousand:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        run, settings = Recorder(), WIDE | {"algo.gamma": 0, "target_return": 9.8, "total_steps": 200_000}
        run.result = train(FarFromZero, settings, [run], tmp_path_factory.mktemp("run"))
        return run

    def test_are_learnt(self, run):
        assert run.result.status == "stopped"

    def test_score_the_same_after_saving_and_loading(self, run):
        assert evaluate_in_new_process(run.result.run_dir, 20)["returns"] == [10] * 20

    def test_do_not_move_the_normalisers_in_evaluation(self, run):
        policy = pipeline.load_policy(run.result.run_dir)
        scores_of(policy, FarFromZero, 5)
        torch.testing.assert_close(policy.model.state_dict(), run.model.state_dict(), rtol=0, atol=0)
