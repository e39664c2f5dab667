"""Snapshots and crash records that name this package's modules, or hold its private attributes, still open."""

import shutil

import pytest

import pipeline
from pipeline.cli import replay as replay_command
from pipeline.trajectories import Trajectory
from tests.released.make import RECORDED, SNAPSHOT_STEP

SNAPSHOTS = "trajectories/serialised_state"
WRAPPER_NAMES = ["pipeline.envs.wrappers", "KeepElements", "pipeline.envs.depth", "DepthLabels"]
GAME_ATTRIBUTES = ["names", "seats", "_idle_steps", "_is_unwrapped", "_has_checks", "_live"]


def long_episodes(folder):
    """Return the recorded episodes that go on after their second snapshot."""
    episodes = [episode for episode in Trajectory.find(folder) if len(episode) > SNAPSHOT_STEP]
    assert episodes
    return episodes


def attribute_names(env):
    """Return the class and the attribute names of each of this package's layers of an environment, outermost first."""
    names = []
    while env is not None:
        if type(env).__module__.startswith("pipeline."):
            names.append((type(env), sorted(vars(env))))
        env = vars(env).get("env")
    return names


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("wrapped", "trajectories/environments/*.pkl", WRAPPER_NAMES),
        ("wrapped", "crashes/*/environment.pkl", WRAPPER_NAMES),
        ("wrapped", f"{SNAPSHOTS}/*.pkl", ["_indices", "_edges", "_grid", "_keeps_source"]),
        ("wrapped", "checkpoints/*.safetensors", ["pipeline.models.depth.DepthHeads"]),
        ("vector", "crashes/*/environment.pkl", ["pipeline.envs.wrappers", "KeepElements"]),
        ("vector", f"{SNAPSHOTS}/*.pkl", ["pipeline.envs.spaces", "Leaf", "_observation_leaves", "_resets_itself"]),
        ("parallel_game", f"{SNAPSHOTS}/*.pkl", GAME_ATTRIBUTES),
        ("turn_based_game", f"{SNAPSHOTS}/*.pkl", GAME_ATTRIBUTES),
    ],
)
def test_the_stored_files_hold_the_names_that_they_guard(release, name, files, words):
    contents = [path.read_bytes() for path in (release / name).glob(files)]
    assert contents
    for content in contents:
        assert [word for word in words if word.encode() not in content] == []


@pytest.mark.parametrize("name", RECORDED)
def test_episodes_replay_from_their_seeds(stored, name):
    assert {episode.verify() for episode in Trajectory.find(stored(name).folder)} == {None}


@pytest.mark.parametrize("name", RECORDED)
def test_episodes_go_on_from_the_state_in_their_snapshots(stored, name):
    # Where a snapshot does not restore, `verify` replays the episode from its seed and returns None.
    assert {episode.verify(SNAPSHOT_STEP) for episode in long_episodes(stored(name).folder)} == {SNAPSHOT_STEP}


@pytest.mark.parametrize("name", RECORDED)
def test_a_snapshot_sets_only_attributes_that_the_classes_still_have(stored, name):
    """A renamed attribute would keep its value from the reset, and the stored value would lie unused beside it."""
    folder = stored(name).folder
    restored = long_episodes(folder)[0].restore(SNAPSHOT_STEP)
    shutil.rmtree(folder / SNAPSHOTS)
    replayed = long_episodes(folder)[0].restore(SNAPSHOT_STEP)
    assert restored.from_snapshot == SNAPSHOT_STEP
    assert replayed.from_snapshot is None
    assert attribute_names(restored.env) == attribute_names(replayed.env) != []


@pytest.mark.parametrize("name", ["wrapped", "vector", "parallel_game"])
def test_a_crash_comes_back(stored, name):
    with pytest.raises(RuntimeError, match="the floor gave way"):
        replay_command.main([str(stored(name).folder / "crashes")])


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_run_resumes_and_keeps_its_episodes(stored, name):
    run = stored(name)
    before = {episode.ep_id for episode in Trajectory.find(run.folder)}
    result = pipeline.train(
        None, [*run.facts["overrides"], "topology.inline=true", "total_steps=128"], run_dir=run.folder
    )
    episodes = Trajectory.find(run.folder)
    assert result.status == "finished"
    assert {episode.ep_id for episode in episodes} > before
    assert {episode.verify() for episode in episodes} == {None}
