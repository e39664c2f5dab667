import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import pipeline
from pipeline.export import export_policy
from tests.roles.runs import Batches, metrics_of, train


class Encoder(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        assert list(space) == ["cue"]
        self.layer = torch.nn.Linear(2, 8)

    def forward(self, observation):
        return self.layer(observation["cue"])


class MaskingEncoder(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, observation):
        return (observation["cue"] + self.mask).exp()


def rows_of(batches):
    """The agents' own observations and the central inputs of all valid rows."""
    return [torch.cat([batch.observations[leaf][batch.valid] for batch in batches]) for leaf in (0, 1)]


@pytest.mark.parametrize(
    ("world", "own"), [("Office", slice(0, 2)), ("StatefulRelay", slice(1, 3)), ("StatefulDuel", slice(1, 3))]
)
def test_every_row_has_the_state_at_its_own_decision(tmp_path, world, own):
    batches = Batches()
    train(world, tmp_path, "total_steps=1500", "model.critic=central", "algo.rollout=4", callbacks=[batches])
    for role in batches.by_role.values():
        observations, states = rows_of(role)
        assert len(states) > 20
        assert torch.equal(states[:, :2], observations[:, own])


def test_without_a_state_the_critic_sees_the_latest_observation_of_each_agent(tmp_path):
    batches = Batches()
    train("Signals", tmp_path, "total_steps=500", "model.critic=central", callbacks=[batches])
    goals, seen = rows_of(batches.by_role["speaker"])
    assert torch.equal(seen[:, :2], torch.eye(2)[goals]) and not seen[:, 2:].any()
    words, seen = rows_of(batches.by_role["listener"])
    assert (seen[:, :2].sum(1) == 1).all() and torch.equal(seen[:, 2:], words.repeat(1, 2))


def test_the_state_is_stored_once_for_the_agents_of_a_game(tmp_path):

    class Rings(Batches):
        def _on_training_start(self):
            (self.shape,) = self.agent._visit_rings(lambda rings: (rings[0].table.shape, set(rings[0].rows)))

    rings = Rings()
    train("Lottery", tmp_path, "total_steps=1", "model.critic=central", "algo.rollout=64", callbacks=[rings])
    (_, entries, _, size), fields = rings.shape
    assert entries < 1.1 * 64 and size == 1 and "observation1" not in fields


@pytest.mark.parametrize(("critic", "explained"), [("central", True), ("own", False)])
def test_a_central_critic_learns_what_only_the_state_shows(tmp_path, critic, explained):
    train("Lottery", tmp_path, "total_steps=4000", "algo.lr=0.01", f"model.critic={critic}")
    assert (metrics_of(tmp_path)["explained_variance"] > 0.9) == explained
    assert (pipeline.load_policy(tmp_path).act(np.zeros(1)).value is None) == explained


@pytest.mark.parametrize("model", ["model.lstm=[8]", "model.encoder={_target_:tests.roles.test_critic.Encoder}"])
def test_the_policy_never_sees_what_is_only_the_critics(tmp_path, model):
    train("Peek", tmp_path, "total_steps=8000", "algo.lr=0.01", "model.critic_only=[secret]", model)
    policy = pipeline.load_policy(tmp_path)
    (low, low_details), (high, high_details) = (policy.inspect({"cue": 1, "secret": [each]}) for each in (-2, 2))
    assert (low.value, high.value) == pytest.approx((-1, 3), abs=0.4)
    assert np.array_equal(low_details["probabilities"], high_details["probabilities"])
    blind = policy.act_batch({"cue": np.array([0, 1])})
    assert blind.action.tolist() == [0, 1] and blind.value is None and policy.act({"cue": 0}).value is None


@pytest.mark.parametrize(("world", "setting"), [("Peek", "critic_only=[secret]"), ("Lottery", "critic=central")])
def test_an_export_holds_nothing_of_a_critic_with_inputs_of_its_own(tmp_path, world, setting):
    train(world, tmp_path, "total_steps=1", "model.lstm=[8]", f"model.{setting}")
    export_policy(tmp_path, tmp_path / "policy.onnx", logits=True)
    graph = onnx.load(tmp_path / "policy.onnx").graph
    assert [each.name for each in graph.input][1:] == ["c0", "h0"]
    assert [each.name for each in graph.output] == ["action", "next_c0", "next_h0", "logits"]
    assert not [each.name for each in graph.initializer if "towers.1" in each.name or "value" in each.name]
    observation = {"cue": 1} if world == "Peek" else np.float32([0.3])
    given = np.array([observation["cue"] if world == "Peek" else observation])
    zeros = np.zeros((1, 8), np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (logits,) = session.run(["logits"], {graph.input[0].name: given, "c0": zeros, "h0": zeros})
    _, details = pipeline.load_policy(tmp_path).inspect(observation)
    np.testing.assert_allclose(np.exp(logits), details["probabilities"], rtol=1e-5)


@pytest.mark.parametrize(
    ("world", "overrides", "message"),
    [
        ("Peek", ["model.critic_only=[secrets]"], "Did you mean secret"),
        ("Peek", ["model.critic_only=[cue,secret]"], "nothing to see"),
        ("Peek", ["model.critic=central"], "is for PettingZoo games"),
        ("Lottery", ["model.critic_only=[state]"], "Make the observation a Dict"),
        ("Lottery", ["model.critic=central", "algo=r2d2"], "Use algo=appo"),
    ],
)
def test_a_mistake_with_the_critic_is_refused_by_name(tmp_path, world, overrides, message):
    with pytest.raises(pipeline.ConfigError, match=message):
        train(world, tmp_path, "total_steps=1", *overrides)


def test_the_critics_copy_of_a_users_encoder_may_hold_infinities_too(tmp_path):
    encoder = "model.encoder={_target_:tests.roles.test_critic.MaskingEncoder}"
    train("Peek", tmp_path, "total_steps=300", "model.critic_only=[secret]", encoder)
    assert np.isfinite(pipeline.load_policy(tmp_path).act({"cue": 0, "secret": [1]}).value)
