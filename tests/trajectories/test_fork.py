"""Forking an episode, and comparing two."""

import copy

import pytest

import pipeline
from pipeline import ConfigError
from pipeline.trajectories import Difference, Trajectory
from tests.support.running import contents_of
from tests.support.toys import OneLegal, Paid
from tests.trajectories.recording import FROZEN, actions_of, record, second_episode
from tests.trajectories.worlds import LENGTH, Walk


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    return record(Walk, "model=lstm", "model.lstm=[8]", *FROZEN, run_dir=tmp_path_factory.mktemp("run"))


@pytest.fixture
def episode(run_dir):
    return second_episode(run_dir)


def greedy_actions(policy, episode, start_step):
    """Of a policy that has watched the episode from its start."""
    env, state, taken = Walk(), None, []
    observation, _ = env.reset(seed=episode.seed)
    for step, recorded in enumerate(actions_of(episode)):
        chosen, _, state = policy.act(observation, state)
        taken.append(recorded if step < start_step else chosen)
        observation, *_ = env.step(taken[-1])
    return taken


def test_a_fork_has_the_actions_before_its_step_and_the_outcomes_through_it(episode):
    fork = episode.fork("forks", 6)
    assert (actions_of(fork), fork.rows[6].reward) == (actions_of(episode)[:6], episode.rows[6].reward)


def test_a_fork_is_saved_under_its_id(episode):
    fork = episode.fork("forks", 6, "mine", actions=[2, 2])
    assert Trajectory.load_existing("forks", "mine").rows == fork.rows


def test_a_fork_has_the_snapshots_up_to_its_step(episode):
    assert episode.fork("forks", 6, actions=[2] * 4).snapshot_steps() == [0, 4]


def test_a_fork_changes_nothing_in_the_original(episode, run_dir):
    before = contents_of(run_dir), copy.deepcopy(episode.rows)
    episode.fork("forks", 6, actions=[2, 2])
    assert (contents_of(run_dir), episode.rows) == before


def test_a_fork_ends_with_the_episode(episode):
    assert len(episode.fork("forks", 6, actions=[0] * 100)) == LENGTH


def test_a_fork_ends_after_max_steps(episode):
    assert len(episode.fork("forks", 6, actions=[0] * 100, max_steps=2)) == 8


def test_a_fork_can_be_forked(episode):
    fork = episode.fork("forks", 2, actions=[2] * 8).fork("forks", 9, actions=[0])
    assert (actions_of(fork)[2:], fork.verify(9)) == ([2] * 7 + [0], 0)


def test_a_policy_takes_over_after_the_given_actions(episode, run_dir):
    policy = pipeline.load_policy(run_dir)
    fork = episode.fork("forks", 3, actions=[2, 0, 2], policy=policy)
    assert (actions_of(fork)[3:6], actions_of(fork)) == ([2, 0, 2], greedy_actions(policy, fork, 6))


@pytest.mark.parametrize(("width", "rebuild_memory"), [(5, False), (8, True)], ids=["another size", "rebuild_memory"])
def test_another_policy_watches_from_the_start(episode, width, rebuild_memory):
    policy = pipeline.load_policy(record(Walk, "model=lstm", f"model.lstm=[{width}]", "seed=1"))
    fork = episode.fork("forks", 4, policy=policy, rebuild_memory=rebuild_memory)
    assert actions_of(fork) == greedy_actions(policy, episode, 4)


def test_a_policy_obeys_the_action_masks():
    run_dir = record(lambda: OneLegal("info", 50))  # it raises at an illegal action
    assert second_episode(run_dir).fork("forks", 1, policy=pipeline.load_policy(run_dir), sample=True).rows[-1].ended


def test_a_policy_for_other_spaces_is_refused(episode):
    with pytest.raises(ConfigError, match="The policy's action_space is Discrete"):
        episode.fork("forks", 4, policy=pipeline.load_policy(record(Paid)))


def test_a_fork_that_fails_leaves_no_files(episode, tmp_path):
    with pytest.raises(AssertionError, match="no action 9"):
        episode.fork("forks", 6, actions=[9])
    assert contents_of(tmp_path) == {}


def test_a_fork_never_replaces_an_episode(episode):
    with pytest.raises(ConfigError, match="already has an episode"):
        episode.fork(episode.data_dir, 6, episode.ep_id)


@pytest.fixture
def pair(episode):
    """Two episodes that differ in the action at step 6, their last."""
    return episode.fork("forks", 6, actions=[0]), episode.fork("forks", 6, actions=[2])


def test_compare_names_every_difference_with_the_infos(pair):
    found = [difference[:2] for difference in pair[0].compare(pair[1])]
    assert found == [(6, "action"), (7, "observation"), (7, "reward"), (7, "info['choice']")]


def test_compare_leaves_out_only_the_named_keys(pair):
    assert Difference(7, "info['choice']", 0, 2) in pair[0].compare(pair[1], ignoring=["steps"])
    assert pair[0].compare(pair[1], ignoring=["choice"])[-1].field == "reward"


@pytest.mark.parametrize(("start", "end", "steps"), [(0, 6, set()), (6, 7, {6}), (7, None, {7})])
def test_compare_includes_its_start_and_not_its_end(pair, start, end, steps):
    assert {difference.step for difference in pair[0].compare(pair[1], start, end)} == steps


def test_compare_reports_another_length(episode):
    assert episode.compare(episode.fork("forks", 6))[-1] == Difference(7, "length", LENGTH, 6)
