"""Whole runs on a real GPU."""

from functools import partial

import psutil
import pytest
import torch

import pipeline
from tests.determinism import runs
from tests.learning.harness import FROZEN, PROCESSES, Recorder, train
from tests.models.builders import CHOICE, PICTURE
from tests.support.probes import Counter, Random
from tests.support.running import OnStep

pytestmark = pytest.mark.gpu

DEVICE = "cuda"
ON_A_GPU = PROCESSES | {"device": DEVICE}
WITH_GRAPHS = {"learner": "used", "predictor": "used"}


def assert_predicted_with_the_learners_weights(run, tolerance=1e-4):
    assert run.batches
    for batch in run.batches:
        _, values, _ = run.model.unroll(batch.observations, batch.initial_state, None, batch.first, True)
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid], rtol=0, atol=tolerance)


@pytest.mark.parametrize("bf16", [False, True])
def test_pictures_give_the_predictor_and_the_learner_the_same_values(bf16):
    run = Recorder()
    result = train(partial(Random, PICTURE, CHOICE), FROZEN | ON_A_GPU | {"bf16": bf16}, [run])
    assert_predicted_with_the_learners_weights(run, 5e-2 if bf16 else 1e-3)
    assert result.graphs == WITH_GRAPHS
    assert run.model.bf16 == (bf16 and torch.cuda.is_bf16_supported(including_emulation=False))


def test_a_run_is_resumed_and_its_checkpoint_loads_on_a_cpu():
    first = train(Counter, ON_A_GPU)
    second = train(Counter, ON_A_GPU | {"total_steps": 1024})
    assert "Resuming" in (second.run_dir / "train.log").read_text()
    assert second.steps > first.steps
    assert second.graphs == WITH_GRAPHS
    pipeline.load_policy(second.run_dir)


def test_a_deterministic_run_after_an_ordinary_one_resumes_to_the_same_weights():
    train(Counter, {"device": DEVICE}, run_dir="ordinary")
    whole = runs.train("whole", f"device={DEVICE}")
    pieces = runs.train_in_pieces("pieces", f"device={DEVICE}")
    assert runs.story(pieces) == runs.story(whole)
    assert whole.graphs["predictor"] == "used"


@pytest.mark.parametrize("core", ["[]", "[8]"])
@pytest.mark.parametrize(("algo", "env"), [("r2d2", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_an_off_policy_run_has_graphs_and_resumes(algo, env, core):
    settings = ON_A_GPU | {"algo": algo, "model.lstm": core, "algo.replay_start": 64, "algo.replay_ratio": 2}
    first = train(env, settings)
    second = train(env, settings | {"total_steps": 1024})
    assert second.steps > first.steps
    assert second.graphs == WITH_GRAPHS
    assert pipeline.load_policy(second.run_dir).weights_version > 20


def test_opponents_have_graphs_too():
    duels = pytest.importorskip("tests.selfplay.duels")  # it needs extras that tools/gpu-check does not carry
    result = duels.train(f"device={DEVICE}", "total_steps=640", max_opponents=3)
    assert len(duels.members_of(duels.standings_in())) > 1
    assert result.graphs["predictor"] == "used"


def test_a_restarted_predictor_acts_with_the_learners_weights():
    def kill_the_predictor(callback):
        if callback.n_calls == 2:
            (predictor,) = (child for child in psutil.Process().children() if "predictor" in child.cmdline())
            predictor.kill()

    run = Recorder()
    result = train(Counter, FROZEN | ON_A_GPU | {"total_steps": 2048}, [run, OnStep(kill_the_predictor)])
    assert result.restarts == 1
    assert result.graphs == WITH_GRAPHS
    assert_predicted_with_the_learners_weights(run)


def test_a_users_rnn_learns():
    run = Recorder()
    train(Counter, ON_A_GPU | {"model.encoder": "{_target_: tests.models.builders.Recurrent}"}, [run])
    weights = {name: tensor for name, tensor in run.model.state_dict().items() if ".rnn." in name}
    assert weights
    assert not any(torch.equal(tensor, run.initial_weights[name]) for name, tensor in weights.items())
