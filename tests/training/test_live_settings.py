"""What a callback changes of `agent.config` and `agent.model` in mid-run."""

import copy

import numpy as np
import pytest

import pipeline
from pipeline.accel import recording
from pipeline.runs.checkpoints import open_checkpoint
from tests.learning.harness import Recorder, one_thread, train  # noqa: F401
from tests.support.probes import Counter
from tests.support.running import OnStep


def set_at(call, **values):
    return OnStep(lambda callback: callback.n_calls == call and vars(callback.agent.config.algo).update(values))


def test_the_same_command_resumes_a_run_whose_rate_was_changed_and_goes_on_at_the_new_one():
    train(Counter, {"total_steps": 200}, [set_at(2, lr=np.float32(0.5) / 1024)])
    assert open_checkpoint("run")[1].config.algo.lr == 0.003
    for steps in (400, 600):
        result = train(Counter, {"total_steps": steps}, [run := Recorder()])
        assert result.steps >= steps
        assert "callbacks had changed: algo.lr=0.000488" in (result.run_dir / "train.log").read_text()
        assert {losses["lr"] for losses in run.losses} == {0.5 / 1024}


def test_a_deterministic_run_with_changed_settings_resumes_exactly():
    def halve(callback):
        callback.agent.config.algo.lr /= 2
        callback.agent.config.algo.clip *= 0.9
        callback.agent.config.model.normalize_returns = False

    settings = {"deterministic": True, "algo.epochs": 2}
    whole = train("CartPole-v1", settings, [OnStep(halve)], "whole")
    for steps in (200, 512):
        pieces = train("CartPole-v1", settings | {"total_steps": steps}, [OnStep(halve)], "pieces")
    assert pieces.weights_sha256 == whole.weights_sha256 != train("CartPole-v1", settings).weights_sha256


def test_a_command_with_other_settings_is_still_refused():
    train(Counter, {"total_steps": 200}, [set_at(2, lr=0.001)])
    with pytest.raises(pipeline.ConfigError, match=r"algo.lr: 0.003 then, 0.001 now"):
        train(Counter, {"algo.lr": 0.001})


def test_a_callback_that_zeroes_the_gradients_does_not_end_learning():
    run, settings = Recorder(), {"deterministic": True}
    zeroed = train("CartPole-v1", settings, [run, OnStep(lambda callback: callback.agent.model.zero_grad())], "zeroed")
    assert all(losses["grad_norm"] > 0 for losses in run.losses)
    assert zeroed.weights_sha256 == train("CartPole-v1", settings).weights_sha256


def test_acceleration_can_be_turned_off_and_gives_the_same_weights(monkeypatch):
    attempts, attempt = [], recording.Fallback.attempt
    monkeypatch.setattr(recording.Fallback, "attempt", lambda *arguments: (attempts.append(1), attempt(*arguments))[1])
    settings = {"deterministic": True, "model.lstm": "[8]"}
    plain = [
        train("CartPole-v1", settings | {"topology.accelerate": False, "topology.inline": inline}, run_dir=f"{inline}")
        for inline in (True, False)  # the first has its predictor here, and the second a learner that could record
    ]
    assert not attempts
    accelerated = train("CartPole-v1", settings | {"topology.inline": False})
    assert attempts
    assert {result.weights_sha256 for result in plain} == {accelerated.weights_sha256}


@pytest.mark.parametrize(
    "replace",
    [
        lambda model: model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True),
        lambda model: setattr(model, "value_head", copy.deepcopy(model.value_head)),
    ],
)
def test_a_parameter_that_is_replaced_is_not_left_untrained_in_silence(replace):
    with pytest.raises(pipeline.TrainingError, match=r"weight has been replaced.* in place"):
        train(Counter, {}, [OnStep(lambda callback: replace(callback.agent.model))])
