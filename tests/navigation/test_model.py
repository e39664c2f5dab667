"""The navigation agent, and auxiliary heads."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode
from torch import nn

import pipeline
from pipeline.algorithms.objective import Objective
from pipeline.callbacks import EpisodeCallbacks
from pipeline.config.compose import compose
from pipeline.evaluation import Evaluation
from pipeline.models.build import build_model
from pipeline.models.forward_pass import ForwardPass
from pipeline.models.spec import Extensions, ModelSpec
from tests.games.worlds import Duel
from tests.learning.harness import FROZEN, Recorder, train
from tests.navigation.rooms import PIXELS, Bandit, Room
from tests.support.running import OnStep, metrics_of
from tests.support.toys import vectorised

NAV = {"model": "nav", "model.hidden": "[]", "model.lstm": "[8,16]", "model.conv_features": 32}
BLIND = NAV | {"model.auxiliary.depth": "null"}


class RewardHead(nn.Module):
    """A researcher's own: the reward that the next step pays."""

    def __init__(self, sizes, average=False):
        super().__init__()
        self.linear, self.average = nn.Linear(sizes.core, 1), average

    def forward(self, features):
        return self.linear(features.core)

    def loss(self, features, rows):
        errors = self(features)[..., 0] - rows.reward
        return errors.mean() if self.average else {"loss": errors.square(), "error": errors.abs()}


def own_head(**arguments):
    return {"+model.auxiliary.reward": json.dumps({"_target_": f"{__name__}.RewardHead", **arguments}).replace('"', "")}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = NAV | {"total_steps": 6000, "algo.lr": 0.005}
    return train(Room, settings, run_dir=tmp_path_factory.mktemp("run"))


def test_the_layers_are_those_of_the_paper():
    config = compose(["model=nav"])[0].model
    space = Dict(rgb=Box(0, 255, (84, 84, 3), np.uint8), velocity=Box(-1, 1, (6,)), depth=Box(0, 7, (4, 16), np.uint8))
    model = build_model(ModelSpec(space, Discrete(6), config, Extensions.find(config)))
    shapes = [
        tuple(tensor.shape) for name, tensor in model.named_parameters() if "weight" in name and "_hh" not in name
    ]
    assert shapes == [
        *[(16, 3, 8, 8), (32, 16, 4, 4), (256, 11 * 11 * 32)],
        *[(4 * 64, 256 + 1), (4 * 256, 256 + 64 + 6 + 6), (6, 256), (1, 256)],
        *[(128, 256), (64 * 8, 128)] * 2,
    ]


def test_each_pixel_learns_its_own_label(trained):
    policy, env = pipeline.load_policy(trained.run_dir), Room()
    observations = [env.reset(seed=seed)[0] for seed in range(40)]
    guesses = np.array([policy.inspect(observation)[1]["depth"].argmax(-1) for observation in observations])
    right = guesses == [observation["depth"].ravel() for observation in observations]
    assert right.shape == (40, PIXELS)
    assert right.mean(axis=0).min() > 0.95


def test_both_accuracies_are_logged_beside_the_baseline(trained):
    last = [row for row in metrics_of(trained.run_dir) if "depth_baseline" in row][-1]
    assert last["depth_baseline"] == pytest.approx(0.5, abs=0.05)
    assert min(last["depth_accuracy_encoder"], last["depth_accuracy_lstm"]) > 0.8


def test_depth_is_never_an_input():
    run = Recorder()
    result = train(Room, NAV | {"total_steps": 64}, [run])
    batch, objective = run.batches[0], Objective(run.model)
    before = objective.evaluate(batch)[2]
    batch.observations[list(Room.observation_space).index("depth")].fill_(3)
    assert torch.equal(objective.evaluate(batch)[2], before)
    policy, (seen, _) = pipeline.load_policy(result.run_dir), Room().reset(seed=0)
    assert policy.act(seen).value == policy.act({"rgb": seen["rgb"], "velocity": seen["velocity"]}).value


@pytest.mark.parametrize(
    ("env", "spare_rows"), [(Room, True), (vectorised(Room, AutoresetMode.SAME_STEP), False), (Duel, False)]
)
def test_the_learner_is_told_the_same_last_step_as_the_predictor(env, spare_rows):
    run = Recorder()
    train(env, BLIND | FROZEN, [run])
    for batch in run.batches:
        log_probs, _, values, _ = Objective(run.model).evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid])


def test_the_last_action_and_reward_solve_a_bandit_in_training_and_in_evaluation():
    """Without them the most is 3 of 6."""
    settings = {"algo.lr": 0.01, "algo.batch_size": 128, "total_steps": 60_000, "target_return": 4.6}
    result = train(Bandit, BLIND | settings | {"model.lstm": "[8]", "topology.envs_per_actor": 32})
    assert result.status == "stopped"
    scores = Evaluation(pipeline.load_policy(result.run_dir), sample=True).run(Bandit(), "Bandit", range(100))
    assert np.mean(scores.returns) > 4


def test_a_users_head_is_trained_logged_and_loaded():
    result = train(Bandit, own_head(weight=5) | {"total_steps": 2000})
    policy, last = pipeline.load_policy(result.run_dir), metrics_of(result.run_dir)[-1]
    assert policy.inspect([1.0])[1]["reward"] == pytest.approx([0.5], abs=0.2)
    assert {"reward_loss", "reward_error"} <= last.keys()


def test_a_weight_of_zero_leaves_a_head_untrained():
    run = Recorder()
    train(Bandit, own_head(weight=0), [run])
    assert torch.equal(
        run.model.auxiliary["reward"].linear.weight, run.initial_weights["auxiliary.reward.linear.weight"]
    )


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Bandit, NAV, r"observation\['depth'\].*missing.*model.auxiliary.depth=null"),
        (Room, NAV | {"model.auxiliary.depth.bins": 4}, "from 0 to 3"),
        (Room, NAV | {"model.auxiliary.depth.weight": -1}, "no weight under 0"),
        (Room, NAV | {"model.targets": "[depth,rgb,velocity]"}, "nothing to see"),
        (Bandit, own_head(average=True), "one value per row"),
        (Bandit, own_head(averag=True), "Did you mean average"),
    ],
)
def test_a_mistake_names_its_cure(env, settings, message):
    with pytest.raises(pipeline.ConfigError, match=message):
        train(env, settings)


def test_the_predictor_gives_probabilities_and_depth_to_a_callback_that_asks():
    class Look(EpisodeCallbacks):
        envs, needs_predictions = 1, True

        def on_episode_start(self, *, observation, **kwargs):
            self.first = observation

        def on_episode_step(self, *, step, prediction, **kwargs):
            if step == 1:
                np.savez("seen.npz", rgb=self.first["rgb"], velocity=self.first["velocity"], **prediction)

    result = train(Room, NAV | FROZEN | {"total_steps": 64}, [Look()])
    with np.load(Path("seen.npz")) as seen:
        decision, details = pipeline.load_policy(result.run_dir).inspect(
            {key: seen[key] for key in ("rgb", "velocity")}
        )
        np.testing.assert_allclose(seen["state"][:48], decision.state[:48], atol=1e-5)
        for name, expected in (details | {"value": decision.value}).items():
            np.testing.assert_allclose(seen[name], expected, atol=1e-5)
    assert details.keys() == {"probabilities", "depth"}


def test_the_predictor_skips_depth_when_nobody_asks():
    def outputs(callback):
        (layout,) = callback.agent._visit_rings(lambda rings: rings[0].layout)
        return set(ForwardPass(callback.agent.model, layout, 1).run(1))

    train(Room, NAV | {"total_steps": 32}, [look := OnStep(outputs)])
    assert look.seen[0] == {"action", "log_prob", "value", "state"}
