"""What is recorded, where, and how much of it."""

import re
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec

from pipeline import ConfigError
from pipeline.callbacks import TrajectorySnapshotCallbacks
from pipeline.trajectories import Trajectory
from tests.support.running import contents_of, episodes_of, train_inline
from tests.support.toys import Paid, vectorised
from tests.trajectories.recording import record, second_episode, whole_episodes
from tests.trajectories.worlds import LENGTH, Walk

CAP = 100_000  # bytes
CAPPED = f"snapshots.max_megabytes={CAP / 1e6}"


def record_with(callback):
    return record(Walk, "snapshots.interval=null", callbacks=[callback])


def bytes_under(folder):
    return sum(map(len, contents_of(folder).values()))


def read_table(episode):
    return pd.read_csv(episode.table_path, sep="\t")


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    return record(Walk, run_dir=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    ("interval", "steps"), [(1, list(range(LENGTH + 1))), (5, [0, 5, 10]), (100, [0]), (0, []), (None, [])]
)
def test_snapshots_are_at_the_start_and_at_multiples_of_the_interval(interval, steps):
    episode = second_episode(record_with(TrajectorySnapshotCallbacks(snapshot_interval=interval)))
    assert episode.snapshot_steps() == steps


def test_an_episode_without_snapshots_is_restored_by_replay():
    assert second_episode(record_with(TrajectorySnapshotCallbacks())).verify(6) is None


@pytest.mark.parametrize("setting", ["snapshots=never", "snapshots.interval=0"])
def test_never_writes_nothing(setting):
    assert not (train_inline(Walk, "callbacks=[]", setting).run_dir / "trajectories").exists()


def test_the_callbacks_group_has_a_recorder_of_tables_alone():
    episode = second_episode(train_inline(Walk, "callbacks=[trajectories]").run_dir)
    assert (len(episode), episode.snapshot_steps()) == (LENGTH, [])


def test_the_files_have_the_documented_names(run_dir):
    ep_id = second_episode(run_dir).ep_id
    names = {str(path) for path in contents_of(run_dir / "trajectories") if ep_id in path.name}
    snapshots = {f"serialised_state/{ep_id}_step{step}.pkl" for step in ("0000", "0004", "0008", "0012")}
    assert names == {f"event_logs/{ep_id}.json", f"event_logs/{ep_id}.tsv", *snapshots}


def test_pandas_reads_a_table(run_dir):
    episode = second_episode(run_dir)
    assert read_table(episode).drop(columns="action").to_dict("list") == {
        "episode_id": [episode.ep_id] * (LENGTH + 1),
        "env_time": list(range(LENGTH + 1)),
        "agent_id": [0] * (LENGTH + 1),
        "observation": [row.observation for row in episode.rows],
        "reward": pytest.approx([row.reward for row in episode.rows]),
        "terminated": [False] * LENGTH + [True],
        "truncated": [False] * (LENGTH + 1),
        "info": [row.info for row in episode.rows],
    }


def test_an_action_is_stamped_one_step_before_its_outcome(run_dir):
    table = read_table(second_episode(run_dir))
    assert list(table["action"][:-1]) == [int(re.search(r'"choice": (\d)', info)[1]) for info in table["info"][1:]]


def test_the_recorded_returns_are_those_that_training_logged(run_dir):
    logged = [float(row["return"]) for row in episodes_of(run_dir) if row["agent"] == "0"]
    recorded = [read_table(episode)["reward"].sum() for episode in whole_episodes(run_dir)]
    assert recorded[: len(logged)] == pytest.approx(logged, rel=1e-4) != []


def test_persisting_again_changes_nothing(run_dir, tmp_path):
    fork = second_episode(run_dir).fork("forks", LENGTH)
    before = contents_of(tmp_path)
    fork.persist()
    assert contents_of(tmp_path) == before


def test_a_very_long_info_can_be_read_back():
    assert second_episode(record(lambda: Paid(info={"log": "x" * 200_000}))).verify() is None


def test_a_given_trajectory_takes_the_first_episode():
    record_with(TrajectorySnapshotCallbacks(Trajectory.create_empty("mine", "first"), snapshot_interval=4))
    assert Trajectory.load_existing("mine", "first").verify(5) == 4


def test_later_episodes_go_beside_a_given_trajectory():
    run_dir = record_with(TrajectorySnapshotCallbacks(Trajectory.create_empty("mine", "first")))
    assert (len(whole_episodes("mine")) > 1, Trajectory.find(run_dir)) == (True, [])


def test_data_dir_override_takes_a_given_trajectorys_snapshots():
    record_with(TrajectorySnapshotCallbacks(Trajectory.create_empty("mine", "first"), Path("other"), 4))
    assert Path("other/serialised_state/first_step0004.pkl").exists()
    assert Trajectory.load_existing("mine", "first").verify(5) == 4


def test_data_dir_override_alone_takes_everything():
    run_dir = record_with(TrajectorySnapshotCallbacks(data_dir_override="other", snapshot_interval=4))
    assert (second_episode("other").verify(5), contents_of(run_dir / "trajectories")) == (4, {})


def test_called_by_hand_with_only_the_environment_it_takes_snapshots():
    trajectory, env = Trajectory.create_empty("mine"), gym.make("CartPole-v1")
    callback = TrajectorySnapshotCallbacks(trajectory, snapshot_interval=2)
    env.reset(seed=0)
    callback.on_episode_start(env=env)
    for _ in range(5):
        env.step(0)
        callback.on_episode_step(env=env)
    callback.on_episode_end(env=env)
    assert trajectory.snapshot_steps() == [0, 2, 4]


@pytest.mark.parametrize(
    "arguments",
    [{"snapshot_interval": -1}, {"envs": 0}, {"max_megabytes": 0}, {"trajectory": "a"}, {"data_dir_override": 3}],
    ids=str,
)
def test_a_bad_argument_is_refused_by_name(arguments):
    with pytest.raises(ConfigError, match=next(iter(arguments))):
        TrajectorySnapshotCallbacks(**arguments)


def test_one_environment_is_recorded_by_default(run_dir):
    assert {episode.agent_id for episode in Trajectory.find(run_dir)} == {0}


@pytest.mark.parametrize(("envs", "recorded"), [(3, {0, 1, 2}), (9, {0, 1, 2, 3})])
@pytest.mark.parametrize("make", [Walk, vectorised(Walk, "NextStep")], ids=["single", "vector"])
def test_snapshots_envs_says_how_many_are_recorded(make, envs, recorded):
    assert {episode.agent_id for episode in Trajectory.find(record(make, f"snapshots.envs={envs}"))} == recorded


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("fixed_size", [False, True], ids=["any size", "fixed size"])
def test_episodes_beside_a_vector_environment_end_on_their_own_last_observation(mode, fixed_size):
    make = vectorised(Walk, mode)
    episode = second_episode(record((lambda: make(2)) if fixed_size else make, "total_steps=256"))
    assert episode.snapshot(LENGTH).observation[0] == pytest.approx(episode.rows[LENGTH].reward)
    assert (episode.verify(), episode.verify(6)) == (None, 4)


def test_a_native_vector_environment_in_python_is_restored_from_its_state():
    run_dir = record("CartPole-v1", "env.vector=true", "total_steps=512")
    assert {(episode.verify(), episode.verify(5)) for episode in whole_episodes(run_dir)} == {(None, 4)}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    return record(Walk, CAPPED, "total_steps=1024", run_dir=tmp_path_factory.mktemp("run"))


def test_disk_use_stays_under_the_cap(capped):
    assert bytes_under(capped / "trajectories") <= CAP


def test_many_registered_ids_do_not_break_the_cap(monkeypatch):
    for number in range(500):
        spec = EnvSpec(f"Unused{number}-v0", f"some_package.envs:Unused{number}")
        monkeypatch.setitem(gym.registry, spec.id, spec)
    assert bytes_under(record(Walk, CAPPED, "total_steps=1024") / "trajectories") <= CAP


def test_the_cap_drops_the_oldest_episodes(capped):
    kept = [int(re.search(r"_ep(\d+)", episode.ep_id)[1]) for episode in Trajectory.find(capped)]
    played = sum(row["agent"] == "0" for row in episodes_of(capped))
    assert (kept, kept[0] > 1, kept[-1] >= played) == (list(range(kept[0], kept[-1] + 1)), True, True)


def test_a_dropped_episode_leaves_no_snapshot_behind(capped):
    owned = {episode.snapshot_path(step) for episode in Trajectory.find(capped) for step in episode.snapshot_steps()}
    assert set((capped / "trajectories" / "serialised_state").iterdir()) == owned


def test_the_cap_says_so_once(capped):
    said = "capped at 0.1 MB (snapshots.max_megabytes): the oldest episodes are being dropped"
    assert (capped / "train.log").read_text().count(said) == 1


def test_the_cap_is_shared_by_the_recorded_environments():
    run_dir = record(Walk, CAPPED, "snapshots.envs=2", "total_steps=1024")
    assert len(contents_of(run_dir / "trajectories")) * 4096 <= 1.2 * CAP


def test_an_endless_episode_is_kept_as_far_as_the_run_got():
    (episode,) = Trajectory.find(record(lambda: Walk(length=-1)))
    assert (len(episode) >= 16, episode.verify()) == (True, None)


def test_an_endless_episode_is_recorded_only_up_to_the_cap():
    run_dir = record(lambda: Walk(length=-1), CAPPED, "total_steps=1024")
    (episode,) = Trajectory.find(run_dir)
    assert (len(episode) < 128, episode.verify()) == (True, None)
    assert "one episode fills them" in (run_dir / "train.log").read_text()
