"""An algorithm that the product knows nothing of gets the processes, the logs, resuming and `load_policy`."""

import copy

import numpy as np
import pytest
import torch

import pipeline
from pipeline import ConfigError
from pipeline.algorithms.build import build_algorithm
from pipeline.config.parse import parse_config
from pipeline.ranks.collective import Collective
from tests.algorithms.dqn import WARM_UP, OnlyDraws
from tests.learning.harness import PROCESSES, Recorder, one_thread, train  # noqa: F401
from tests.support.probes import Constant, Counter, FarFromZero, OneLegalAction, laid_out
from tests.support.running import OnStep, episodes_of, metrics_of

DQN = {"algo._target_": "tests.algorithms.dqn.DQN", "algo.gamma": 0.5, "algo.epochs": 4, "algo.lr": 0.01}


def test_it_learns_through_the_rings_and_the_predictor_process():
    run = Recorder()
    result = train(FarFromZero, DQN | PROCESSES | {"total_steps": 4000}, [run])
    assert result.mean_return > 8  # of 10; chance gives 5, and exploring costs 1
    assert [pipeline.load_policy(result.run_dir).act([shown]).action for shown in (999, 1001)] == [0, 1]
    assert run.batches[-1].extras == {}
    assert run.batches[-1].version.min() > 0
    assert any("td_loss" in row for row in metrics_of(result.run_dir))


@pytest.mark.parametrize(("length", "terminates", "q"), [(5, False, 2.0), (1, True, 1.0)])
def test_its_values_bootstrap_through_a_truncation_and_stop_at_a_termination(length, terminates, q):
    result = train(lambda: Constant(length=length, terminates=terminates), DQN | {"total_steps": 2500})
    assert pipeline.load_policy(result.run_dir).act([1]).value == pytest.approx(q, abs=0.05)


def test_rounds_without_a_gradient_step_are_counted_and_logged():
    result = train(Constant, DQN | {"total_steps": WARM_UP // 2})
    assert WARM_UP // 2 <= result.steps < WARM_UP
    assert pipeline.load_policy(result.run_dir).weights_version == 0
    assert len(episodes_of(result.run_dir)) == result.episodes > 0


def test_rounds_without_a_gradient_step_draw_random_numbers_of_their_own():
    train(Constant, {"algo._target_": "tests.algorithms.dqn.OnlyDraws"})
    assert len(set(OnlyDraws.draws)) == len(OnlyDraws.draws) > 5


def test_a_batch_has_the_mask_of_each_next_observation():
    train(OneLegalAction, {}, [run := Recorder()])
    for batch in run.batches:
        goes_on = batch.valid & ~batch.ended
        assert torch.equal(batch.next_mask[goes_on], batch.next_observations[0][goes_on].bool())


def test_a_deterministic_run_of_it_resumes_exactly():
    settings = DQN | {"deterministic": True, "total_steps": 600}
    whole = train(FarFromZero, settings, run_dir="whole")
    for steps in (30, 300, 600):
        pieces = train(FarFromZero, settings | {"total_steps": steps}, run_dir="pieces")
    assert (pieces.steps, pieces.weights_sha256) == (whole.steps, whole.weights_sha256)


@pytest.mark.parametrize("layout", ["single", "NEXT_STEP", "SAME_STEP"])
def test_a_batch_has_the_observation_that_each_step_returned(layout):
    batches = OnStep(lambda callback: copy.deepcopy(callback.locals["batch"]))
    train(laid_out(layout, Counter), {}, [batches])
    for batch in batches.seen:
        expected = batch.observations[0] + torch.tensor([0, 0, 1])  # the same environment and episode, one step on
        assert torch.equal(batch.next_observations[0][batch.has_next], expected[batch.has_next])
        assert batch.has_next[batch.valid & ~batch.ended].all()
    assert any(batch.has_next[-1].any() for batch in batches.seen)


def test_in_a_game_it_is_that_of_the_agents_next_decision():
    worlds = pytest.importorskip("tests.games.worlds")
    run = Recorder()
    settings = {"topology.envs_per_actor": 1, "algo.rollout": 5, "algo.batch_size": 10, "total_steps": 150}
    train(lambda: worlds.Duel("aaaaaaabab"), settings, [run])
    assert not all(batch.valid.all() for batch in run.batches)
    for seat in range(2):
        seen, following, has_next = (
            np.concatenate([pick(batch)[batch.valid[:, seat], seat] for batch in run.batches])
            for pick in (lambda b: b.observations[0], lambda b: b.next_observations[0], lambda b: b.has_next)
        )
        assert has_next.any()
        np.testing.assert_equal(following[:-1][has_next[:-1]], seen[1:][has_next[:-1]])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("tests.algorithms.dqn.QNetwork", "is not an algorithm. Subclass"),
        ("tests.algorithms.dqn.Undeclared", r"gives .*'q': \(2,\).* Declare any further output"),
    ],
)
def test_a_class_that_breaks_the_interface_is_refused_by_name(target, message):
    with pytest.raises(ConfigError, match=message):
        train(Constant, {"algo._target_": target})


def test_ranks_are_refused_to_an_algorithm_that_would_let_them_drift_apart():
    class Two(Collective):
        size = 2

    config = parse_config({"algo": {"_target_": DQN["algo._target_"]}})
    with pytest.raises(ConfigError, match="does not combine the gradients"):
        build_algorithm(config, None, torch.device("cpu"), Two())
