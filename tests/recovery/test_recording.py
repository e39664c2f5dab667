"""The cap on recorded episodes holds over restarts and resumes, and costs nobody else a file."""

import re
import shutil
from pathlib import Path

import pytest

from pipeline.callbacks import TrajectorySnapshotCallbacks
from pipeline.cli import eval as eval_command
from pipeline.trajectories import Trajectory
from tests.support.running import contents_of
from tests.trajectories.recording import record
from tests.trajectories.worlds import Walk

CAP = 100_000  # bytes
CAPPED = f"snapshots.max_megabytes={CAP / 1e6}"
RECORDED = Path("run/trajectories")


def record_until(steps, *overrides, **options):
    return record(Walk, CAPPED, f"total_steps={steps}", *overrides, **{"run_dir": "run", **options})


def blocks_of(folder):
    """Bytes, as the cap counts them."""
    files = [content for path, content in contents_of(folder).items() if path.parent.name != "environments"]
    return sum(-(-len(content) // 4096) * 4096 for content in files)


def numbers_of(folder):
    return [int(re.search(r"_ep(\d+)", episode.ep_id)[1]) for episode in Trajectory.find(folder)]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return record_until(512, run_dir=tmp_path_factory.mktemp("run"))


@pytest.fixture
def resumable(full):
    shutil.copytree(full, "run")


@pytest.mark.parametrize("envs", [1, 2])
def test_the_cap_holds_over_resumes(envs):
    for steps in (512, 640, 768):
        record_until(steps, f"snapshots.envs={envs}")
    assert CAP / 2 < blocks_of(RECORDED) <= CAP
    assert {episode.agent_id for episode in Trajectory.find(RECORDED)} == set(range(envs))


def test_the_oldest_episodes_go_first_and_the_numbers_go_on(full, resumable):
    record_until(576)
    before, after = numbers_of(full), numbers_of(RECORDED)
    assert after == list(range(after[0], after[-1] + 1))
    assert before[0] < after[0] <= before[-1] < after[-1]


def test_what_a_killed_actor_left_of_its_episode_is_dropped_in_its_turn(resumable):
    last = Trajectory.find(RECORDED)[-1]
    last.table_path.with_suffix(".json").unlink()
    last.table_path.rename(last.table_path.with_name(f".{last.table_path.name}.123.partial"))
    record_until(1024)
    assert [path for path in contents_of(RECORDED) if last.ep_id in path.name] == []


def test_forks_notes_and_other_environments_episodes_are_never_dropped(resumable):
    episode = Trajectory.find(RECORDED)[0]
    before = contents_of(RECORDED)
    episode.fork(RECORDED, 4, f"{episode.ep_id}_fork")
    episode.fork(RECORDED, 4, episode.ep_id.replace("env0", "env10"))
    episode.table_path.with_suffix(".notes").write_text("mine")
    others = contents_of(RECORDED).keys() - before.keys()
    record_until(1024)
    assert others <= contents_of(RECORDED).keys()
    assert not episode.table_path.exists()


def test_each_evaluation_counts_only_its_own_files(resumable):
    eval_command.main(["run"])
    before = contents_of(RECORDED)
    eval_command.main(["run"])
    assert before.items() < contents_of(RECORDED).items()


@pytest.mark.parametrize(("folder", "is_dropped"), [("shared", False), ("run/own", True)])
def test_a_chosen_folder_is_cleared_only_if_it_is_in_the_runs(folder, is_dropped):
    def record_there(steps):
        recorder = TrajectorySnapshotCallbacks(None, folder, 4, max_megabytes=CAP / 1e6)
        record_until(steps, "snapshots.interval=null", callbacks=[recorder])
        return {episode.ep_id for episode in Trajectory.find(folder)}

    first = record_there(512)
    assert first & record_there(1024) == (set() if is_dropped else first)


def test_a_given_trajectory_in_the_runs_folder_keeps_the_first_episode():
    def record_given(steps):
        recorder = TrajectorySnapshotCallbacks(Trajectory("run/own", "first"))
        record_until(steps, "snapshots.interval=null", callbacks=[recorder])
        return Trajectory.load_existing("run/own", "first").seed

    assert record_given(128) == record_given(256)


def test_a_second_recorder_leaves_the_firsts_episode_alone():
    tables = TrajectorySnapshotCallbacks(max_megabytes=0.02)
    record(Walk, "snapshots.interval=null", callbacks=[TrajectorySnapshotCallbacks(snapshot_interval=4), tables])
    assert len(list(Path("runs").rglob("env0_ep000001_*_step0000.pkl"))) == 1
