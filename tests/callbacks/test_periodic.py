"""Checkpoints, periodic triggers, the limit on episodes and progress, each in its own unit."""

from pathlib import Path

import pytest

from pipeline.callbacks import (
    CallbackList,
    CheckpointCallback,
    EveryNTimesteps,
    ProgressBarCallback,
    StopTrainingOnMaxEpisodes,
)
from tests.callbacks.subjects import saved_steps, train
from tests.support.running import OnStep
from tests.support.toys import Paid

LARGE_BATCHES = ["algo.rollout=50", "algo.batch_size=1000"]


@pytest.mark.parametrize("envs", [1, 7])
def test_save_freq_counts_total_steps(envs):
    train(CheckpointCallback(10_000, "saved"), *LARGE_BATCHES, f"topology.envs_per_actor={envs}", "total_steps=11000")
    assert saved_steps("saved", "rl_model") == [10_000]


def test_a_nested_save_freq_of_one_saves_at_each_trigger():
    event = EveryNTimesteps(5000, CheckpointCallback(1, "saved"))
    train(event, *LARGE_BATCHES, "topology.envs_per_actor=20", "total_steps=16000")
    assert saved_steps("saved", "rl_model") == [5000, 10_000, 15_000]


def test_a_nested_save_freq_counts_triggers():
    train(EveryNTimesteps(64, CheckpointCallback(2, "saved")), "total_steps=256")
    assert saved_steps("saved", "rl_model") == [128, 256]


def test_a_list_is_not_an_event():
    train(CallbackList([CheckpointCallback(64, "saved")]))
    assert saved_steps("saved", "rl_model") == [64, 128]


def test_a_checkpoint_is_due_on_crossing_a_multiple():
    train(CheckpointCallback(40, "saved"), "total_steps=192")
    assert saved_steps("saved", "rl_model") == [64, 96, 128, 160]


def test_n_steps_are_counted_from_the_last_trigger():
    train(EveryNTimesteps(40, steps := OnStep(lambda callback: callback.num_time_steps)), "total_steps=192")
    assert steps.seen == [64, 128, 192]


def test_a_save_freq_of_zero_never_saves():
    train(CheckpointCallback(0, "saved"))
    assert not Path("saved").exists()


def test_checkpoints_go_into_the_run_folder_by_default():
    train(CheckpointCallback(64, name_prefix="mine"))
    assert saved_steps("run/checkpoints", "mine") == [64, 128]


@pytest.mark.parametrize("epochs", [1, 3])
def test_keep_last_keeps_the_newest(epochs):
    train(EveryNTimesteps(1, CheckpointCallback(1, "saved", keep_last=2)), f"algo.epochs={epochs}")
    assert saved_steps("saved", "rl_model") == [96, 128]


def test_keep_last_spares_files_that_it_did_not_write():
    Path("saved").mkdir()
    Path("saved/rl_model_1_steps.safetensors").touch()
    train(CheckpointCallback(32, "saved", keep_last=1))
    assert saved_steps("saved", "rl_model") == [1, 128]


def test_the_final_checkpoint_comes_on_top_of_keep_last():
    train(CheckpointCallback(64, keep_last=1), "total_steps=160")
    assert saved_steps("run/checkpoints", "rl_model") == [128, 160]


@pytest.mark.parametrize("envs", [1, 7])
def test_max_episodes_counts_all_environments_together(envs):
    counts = OnStep(lambda callback: callback.agent.num_episodes)
    train([StopTrainingOnMaxEpisodes(20), counts], f"topology.envs_per_actor={envs}", "total_steps=1e4", env=Paid)
    assert counts.seen[-2] < 20 <= counts.seen[-1]


def test_progress_is_plain_lines_without_a_terminal():
    train(ProgressBarCallback())
    assert any("steps/s, 0 episodes" in line for line in Path("run/train.log").read_text().splitlines())
