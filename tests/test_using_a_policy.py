"""Acting in batches, scoring many checkpoints, sampling from an export, and videos during a run."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout

import pipeline
from pipeline.cli import eval as eval_command
from pipeline.export import export_policy
from tests.support.running import train_inline


class Mixed(gym.Env):
    observation_space = Dict(place=Box(-1, 1, (2,)), kind=Discrete(3))
    action_space = Dict(push=Box(2, 6, (2,)), turn=MultiDiscrete([2, 3]))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


def test_a_batch_acts_as_its_rows_do_one_by_one():
    policy = pipeline.new_policy(Mixed, ["model.lstm=[8]", "model.previous_reward=true"])
    random = np.random.default_rng(0)
    observations = {"place": random.uniform(-1, 1, (3, 2)), "kind": np.array([2, 0, 1])}
    rows = [{key: values[row] for key, values in observations.items()} for row in range(3)]
    state, first, reward = random.normal(size=(3, policy.state_size)), [False, True, False], [1.0, 2.0, 3.0]
    masks = np.array([[1, 0, 0, 0, 1], [0, 1, 1, 0, 0], [1, 0, 0, 1, 0]])
    for given in (observations, rows):
        batch = policy.act_batch(given, state, first, action_mask=masks, reward=reward)
        assert batch.action["turn"].tolist() == [[0, 2], [1, 0], [0, 1]]
        for row in range(3):
            one = policy.act(rows[row], None if first[row] else state[row], action_mask=masks[row], reward=reward[row])
            np.testing.assert_allclose(batch.action["push"][row], one.action["push"], atol=1e-5)
            np.testing.assert_allclose([batch.value[row], *batch.state[row]], [one.value, *one.state], atol=1e-5)
    sampled = policy.act_batch([rows[0]] * 200, sample=True).action["turn"]
    assert len({tuple(turn) for turn in sampled.tolist()}) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((2, 4)), np.zeros((3, 0))), r"state has shape \(3, 0\), not \(2, 0\)"),
        ((np.zeros((2, 4)), np.zeros((2, 0)), [True]), "first has shape"),
        ((np.zeros((0, 4)),), "observations is empty"),
        ((np.zeros(4),), "has shape"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(pipeline.PipelineError, match=message):
        pipeline.new_policy("CartPole-v1").act_batch(*arguments)


def test_an_export_gives_the_distribution_that_the_policy_samples_from(tmp_path):
    policy = pipeline.new_policy(Mixed, ["model.initial_std=0.1"])
    policy.model.policy_head.linear.weight.data *= 30
    export_policy(policy.save(tmp_path / "policy.safetensors"), tmp_path / "policy.onnx", logits=True)
    feed = {"observation.place": np.float32([[0.5, -0.5]]), "observation.kind": np.array([1])}
    logits, mean, std = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["logits", "mean", "std"], feed)
    policy.seed(0)
    actions = policy.act_batch([{"place": [0.5, -0.5], "kind": 1}] * 4000, sample=True).action
    shares = np.concatenate([np.bincount(column) / 4000 for column in actions["turn"].T])
    np.testing.assert_allclose(np.exp(logits[0]), shares, atol=0.03)
    np.testing.assert_allclose([mean[0], std[0]], [actions["push"].mean(0), actions["push"].std(0)], atol=0.02)


def test_eval_scores_every_checkpoint_of_every_run_of_a_sweep(tmp_path, capsys):
    every = ["callbacks=[checkpoint]", "callbacks.checkpoint.args.save_freq=2000", "total_steps=4000"]
    runs = [train_inline("CartPole-v1", *every, f"seed={seed}", run_dir=tmp_path / str(seed)) for seed in (0, 1)]
    saved = [sorted(int(path.name.split("_")[2]) for path in run.run_dir.glob("checkpoints/*")) for run in runs]

    def scored(*arguments):
        capsys.readouterr()
        eval_command.main([*map(str, arguments), "--json", "--episodes=1"])
        return [(line["run"], line["steps"]) for line in map(json.loads, capsys.readouterr().out.splitlines())]

    assert len(saved[0]) == 2
    assert scored(tmp_path, "--checkpoint=all") == [(str(tmp_path / str(n)), at) for n in (0, 1) for at in saved[n]]
    assert scored(tmp_path / "0", "--checkpoint", saved[0][1] - 10) == [(str(tmp_path / "0"), saved[0][1])]
    assert sorted(steps for _, steps in scored(*tmp_path.glob("1/checkpoints/*"))) == saved[1]
    assert len(scored(tmp_path / "0", "~env.kwargs")) == 1
    with pytest.raises(pipeline.ConfigError, match="nope"):
        scored(tmp_path / "0", tmp_path / "nope")

    for path in tmp_path.glob("0/checkpoints/*"):
        path.write_bytes(b"damaged")
    with pytest.raises(pipeline.ConfigError, match="1 of 2 checkpoints could not be scored"):
        scored(tmp_path)
    assert json.loads(capsys.readouterr().out)["run"] == str(tmp_path / "1")


def test_tensorboard_gets_a_video_a_layout_and_a_curve_of_a_short_run(tmp_path):
    video = ["callbacks=[video,tensorboard]", "callbacks.video.args={video_freq:9000,max_steps:3}"]
    train_inline("CartPole-v1", *video, "total_steps=12000", run_dir=tmp_path)
    (path,) = tmp_path.glob("videos/*.gif")
    events = LegacyEventFileLoader(str(next(tmp_path.glob("tensorboard/*")))).Load()
    values = [(event.step, value) for event in events for value in event.summary.value]
    ((step, image),) = [(step, value.image) for step, value in values if value.tag == "video"]
    assert (f"{step}_steps.gif", image.encoded_image_string) == (path.name, path.read_bytes())
    (layout,) = [Layout.FromString(value.tensor.string_val[0]) for _, value in values if "custom_scalars" in value.tag]
    assert [category.title for category in layout.category][:3] == ["Returns", "Policy", "Critic"]
    assert sum(value.tag == "mean_return" for _, value in values) >= 8


def test_an_environment_that_cannot_draw_costs_a_warning_and_not_the_run(tmp_path):
    video = ["callbacks=[video]", "callbacks.video.args.video_freq=100"]
    result = train_inline(
        None, "env=gym", "env.factory=tests.roles.worlds:Peek", *video, "total_steps=500", run_dir=tmp_path
    )
    assert result.status == "finished"
    assert (tmp_path / "train.log").read_text().count("No video could be drawn") == 1
