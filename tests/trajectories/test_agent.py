"""A snapshot's c/h, sampling state and weights' version are the agent's own."""

from itertools import pairwise

import pytest

import pipeline
from pipeline.cli import eval as eval_command
from pipeline.trajectories import Trajectory
from tests.support.ledger import Ledger
from tests.support.running import OnStep, train_in_processes
from tests.support.toys import vectorised
from tests.trajectories.recording import FROZEN, record, whole_episodes
from tests.trajectories.worlds import Walk

LSTM = ["model=lstm", "model.lstm=[8,4]"]


@pytest.fixture(scope="module")
def learning(tmp_path_factory):
    """A run that keeps every version of its weights."""
    keep = OnStep(lambda c: c.agent.save(c.agent.run_dir / f"version{c.n_calls}.safetensors"))
    overrides = [*LSTM, "algo.lr=0.02", "model.normalize_observations=false", "snapshots.interval=1", "total_steps=256"]
    return record(Walk, *overrides, callbacks=[keep], run_dir=tmp_path_factory.mktemp("run"))


def repeated(episode, step, policy):
    return episode.fork("forks", step, policy=policy, sample=True).compare(episode) == []


def test_c_and_h_are_zero_at_an_episodes_start(learning):
    assert not any(episode.snapshot(0).agent.state.any() for episode in whole_episodes(learning))


def test_each_c_and_h_is_what_the_named_weights_made_of_the_one_before(learning):
    versions = set()
    for episode in whole_episodes(learning):
        for before, after in pairwise(map(episode.snapshot, episode.snapshot_steps())):
            if version := after.agent.weights_version:
                policy = pipeline.load_policy(learning / f"version{version}.safetensors")
                made = policy.act(before.observation, before.agent.state).state
                assert after.agent.state == pytest.approx(made, abs=1e-5)
                versions.add(version)
    assert len(versions) > 2


def test_a_sampled_fork_with_the_same_weights_repeats_what_real_actors_recorded():
    overrides = [*LSTM, *FROZEN, "callbacks=[]", "snapshots.interval=4", "snapshots.envs=3", "seed=3"]
    run_dir = train_in_processes(Walk, *overrides, "total_steps=256").run_dir
    policy = pipeline.load_policy(run_dir)
    assert {repeated(episode, step, policy) for episode in whole_episodes(run_dir) for step in (0, 4, 6)} == {True}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_sampled_fork_repeats_what_was_recorded_beside_a_vector_environment(mode):
    run_dir = record(vectorised(Walk, mode), *LSTM, *FROZEN)
    policy = pipeline.load_policy(run_dir)
    assert {repeated(episode, 6, policy) for episode in whole_episodes(run_dir)} == {True}


def test_a_sampled_fork_repeats_an_evaluations_continuous_actions_to_the_last_bit():
    run_dir = record(Ledger, *LSTM, "snapshots.interval=null")
    eval_command.main([str(run_dir), "snapshots.interval=2", "--sample", "--episodes", "3"])
    episode = max(Trajectory.find(run_dir), key=len)
    assert repeated(episode, 3, pipeline.load_policy(run_dir))


def test_an_evaluations_snapshots_name_the_checkpoints_weights(learning, tmp_path):
    checkpoint = tmp_path / "weights.safetensors"
    checkpoint.write_bytes((learning / "version3.safetensors").read_bytes())
    (tmp_path / "environment.pkl").write_bytes((learning / "environment.pkl").read_bytes())
    eval_command.main([str(checkpoint), "--episodes", "1"])
    (episode,) = Trajectory.find(tmp_path)
    assert episode.snapshot(5).agent.weights_version == 3
