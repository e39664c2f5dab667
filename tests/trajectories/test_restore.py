"""Which way an environment is restored, and that a restore is checked against the record."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from pipeline import ConfigError
from pipeline.trajectories import ReplayError, Trajectory
from tests.support.running import OnStep
from tests.support.toys import OneLegal, Strict, vectorised
from tests.trajectories import worlds
from tests.trajectories.recording import actions_of, record, restored, second_episode, whole_episodes
from tests.trajectories.worlds import LENGTH, SLIP_STEP, Walk


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return second_episode(record(Walk, run_dir=tmp_path_factory.mktemp("run")))


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    """Its own time limit cuts it off at step 10."""

    def make():
        return gym.wrappers.FrameStackObservation(gym.wrappers.TimeLimit(Walk(), 10), 3)

    return second_episode(record(make, "model=lstm", "model.lstm=[4]", run_dir=tmp_path_factory.mktemp("run")))


@pytest.mark.parametrize(("step", "snapshot"), [(0, 0), (3, 0), (4, 4), (7, 4), (LENGTH, 8)])
def test_any_step_is_reached_from_the_nearest_snapshot_that_can_be_tried(episode, step, snapshot):
    at = restored(episode, step)
    assert (at.from_snapshot, at.env.unwrapped.steps) == (snapshot, step)


def test_the_observation_is_that_of_the_step(episode):
    at = restored(episode, 6)
    assert at.observation[0] == np.float32(episode.rows[6].reward)


def test_the_agent_is_given_only_at_a_snapshots_own_step(episode):
    assert [restored(episode, step).agent is not None for step in (4, 5)] == [True, False]


def test_load_env_gives_the_start_by_default(episode):
    assert (episode.load_env().unwrapped.steps, episode.load_env(5).unwrapped.steps) == (0, 5)


@pytest.mark.parametrize("step", [-1, LENGTH + 1])
def test_a_step_outside_the_episode_is_refused(episode, step):
    with pytest.raises(ConfigError, match=f"no step {step}. Use one from 0 to {LENGTH}"):
        episode.restore(step)


def test_a_snapshot_covers_the_time_limit(wrapped):
    at = wrapped.restore(8)
    assert (at.from_snapshot, [at.env.step(0)[3] for _ in range(2)]) == (8, [False, True])


def test_a_snapshot_covers_the_frame_stack(wrapped):
    at = wrapped.restore(8)
    stacked = at.env.step(0)[0]
    assert (at.from_snapshot, list(stacked[:2, 0])) == (8, [np.float32(row.reward) for row in wrapped.rows[7:9]])


def test_a_snapshot_covers_the_random_state(wrapped):
    at, replayed = wrapped.restore(8), Walk()
    replayed.reset(seed=wrapped.seed)
    for action in actions_of(wrapped)[:8]:
        replayed.step(action)
    assert (at.from_snapshot, at.env.np_random.random()) == (8, replayed.np_random.random())


def test_a_snapshot_covers_c_and_h(wrapped):
    assert np.count_nonzero(restored(wrapped, 8).agent.state) == 8


@pytest.mark.parametrize(
    ("make", "snapshot"),
    [(worlds.Native, None), (worlds.NativeWithHook, 4), (vectorised(worlds.NativeWithHook, "NextStep"), 4)],
    ids=["no hook", "hook", "hook in a vector environment"],
)
def test_what_cannot_be_pickled_is_replayed_unless_it_has_the_hook(make, snapshot):
    assert second_episode(record(make)).verify(6) == snapshot


def test_a_state_that_does_not_go_on_as_recorded_gives_way_to_a_replay_with_a_warning(caplog):
    at = restored(second_episode(record(worlds.NativeWithFaultyHook)), 6)
    assert (at.from_snapshot, "snapshot at step 4 does not restore" in caplog.text) == (None, True)


@pytest.mark.parametrize("field", ["observation", "reward"])
def test_unseeded_randomness_fails_at_the_first_step_and_field_that_differ(field):
    episode = second_episode(record(lambda: worlds.Unseeded(field)))
    with pytest.raises(ReplayError, match=f"step {SLIP_STEP} in {field}") as caught:
        episode.verify()
    assert caught.value.difference[:2] == (SLIP_STEP, field)


def test_what_is_kept_between_episodes_needs_a_snapshot():
    episode = second_episode(record(worlds.Hoarder))
    assert episode.verify(0) == 0
    with pytest.raises(ReplayError, match="keeps something between episodes"):
        episode.verify()


@pytest.mark.parametrize("vector", [False, True], ids=["single", "vector"])
@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_the_action_mask_is_that_of_the_step(source, vector):
    def make():
        return OneLegal(source, 50)

    episode = second_episode(record(vectorised(make, "NextStep") if vector else make, "snapshots.interval=1"))
    episode.snapshot_path(2).unlink()  # so that step 2's mask must come from the restored environment
    masks = [restored(episode, step).action_mask for step in (1, 2)]
    assert [int(np.argmax(mask)) for mask in masks] == actions_of(episode)[1:3]


def test_nested_spaces_replay():
    actions = Dict({"arm": Tuple([Discrete(3, start=-1), Box(-1, 1, (2, 2))]), "flags": MultiBinary(3)})
    observations = Dict({"seen": Box(-1, 1, (2,)), "room": Discrete(4)})
    assert second_episode(record(lambda: Strict(observations, actions))).verify() is None


def test_a_missing_action_is_an_error_that_names_the_step_and_the_agent(episode):
    damaged = Trajectory.load_existing(episode.data_dir, episode.ep_id)
    damaged.rows[5].action = ""
    with pytest.raises(ReplayError, match="agent 0 at step 5 is missing"):
        damaged.verify()


CURRICULA = {
    "set_attr": lambda c: c.training_env.set_attr("stride", c.n_calls + 1.0),
    "a method whose effects add up": lambda c: c.training_env.env_method("lengthen_stride", by=1),
}


@pytest.mark.parametrize("start_step", [None, 5])
@pytest.mark.parametrize("curriculum", CURRICULA)
def test_a_curriculums_calls_are_replayed(curriculum, start_step):
    episodes = whole_episodes(record(Walk, "total_steps=256", callbacks=[OnStep(CURRICULA[curriculum])]))
    assert {episode.verify(start_step) for episode in episodes} == {start_step and 4}
    with closing(episodes[-1].load_env(LENGTH)) as env:
        assert env.unwrapped.stride > 3


def test_a_long_curriculum_does_not_pile_up():
    def curriculum(callback):
        if callback.n_calls == 1:
            callback.training_env.env_method("lengthen_stride", by=1)
            for _ in range(1000):
                callback.training_env.set_attr("length", LENGTH, indices=0)

    last = whole_episodes(record(Walk, "total_steps=256", callbacks=[OnStep(curriculum)]))[-1]
    assert (len(last.calls) < 500, last.verify()) == (True, None)
