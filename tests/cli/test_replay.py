import json
import pickle
import shutil

import pytest

from pipeline import ConfigError
from pipeline.cli import replay as replay_command
from pipeline.trajectories import Trajectory
from tests.support.running import SMALL, command, summary_of
from tests.trajectories.recording import record, second_episode, whole_episodes
from tests.trajectories.worlds import LENGTH, SLIP_STEP, Unseeded, Walk


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(Walk, run_dir=tmp_path_factory.mktemp("run"))


@pytest.fixture
def run_dir(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


@pytest.fixture
def episode(run_dir):
    return second_episode(run_dir)


@pytest.fixture
def replay(capsys):
    def status_and_output(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            replay_command.main([*map(str, arguments)])
        return exit.value.code, "".join(capsys.readouterr())

    return status_and_output


@pytest.fixture
def failure(replay):
    def output(*arguments):
        status, said = replay(*arguments)
        assert status == 1
        return said

    return output


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    choices = ["callbacks=[checkpoint],[checkpoint,eval]", "snapshots=never,every_100"]
    done = command("train", "-m", *choices, *SMALL, "total_steps=256", f"hydra.sweep.dir={folder}")
    assert done.returncode == 0, done.stderr
    return folder


def test_a_sweep_over_callbacks_and_snapshots_gives_four_complete_runs(sweep):
    assert [summary_of(path.parent)["status"] for path in sweep.glob("*/summary.json")] == ["finished"] * 4


def test_only_the_sweeps_runs_with_snapshots_are_recorded(sweep):
    assert sorted(bool(Trajectory.find(path.parent)) for path in sweep.glob("*/summary.json")) == [0, 0, 1, 1]


def test_the_command_verifies_a_sweep(sweep):
    done, count = command("replay", sweep), len(Trajectory.find(sweep))
    assert (done.returncode, done.stdout) == (0, f"{count} of {count} episode(s) match\n")


def test_the_command_fails_on_unseeded_randomness_and_names_the_step_and_field():
    done = command("replay", record(lambda: Unseeded("reward")))
    assert (done.returncode, f"differs at step {SLIP_STEP} in reward" in done.stderr) == (1, True)


def test_the_command_fails_without_a_traceback_where_nothing_is_recorded(tmp_path):
    done = command("replay", tmp_path)
    assert (done.returncode, done.stderr.startswith("Error: There are no recorded episodes")) == (1, True)


def test_a_path_that_does_not_exist_is_refused(replay):
    with pytest.raises(ConfigError, match="nowhere does not exist"):
        replay("nowhere")


def test_a_table_stands_for_its_episode(replay, episode):
    assert replay(episode.table_path) == (0, "1 of 1 episode(s) match\n")


def test_from_step_starts_at_snapshots_and_skips_shorter_episodes(replay, run_dir, episode):
    episode.fork(run_dir, 3)
    count = len(whole_episodes(run_dir))
    said = f"{count} of {count} episode(s) match, {count} from a snapshot\n"
    assert replay(run_dir, "--from-step", LENGTH) == (0, said)


def test_from_step_does_not_check_the_steps_before_the_snapshot(replay, episode):
    episode.rows[2].reward += 1
    episode.persist()
    assert [replay(episode.table_path, "--from-step", step)[0] for step in (3, 4)] == [1, 0]


def test_from_step_beyond_every_episode_is_refused(replay, run_dir):
    with pytest.raises(ConfigError, match="Lower --from-step"):
        replay(run_dir, "--from-step", LENGTH + 1)


def test_a_negative_from_step_is_a_usage_error(replay, run_dir):
    assert replay(run_dir, "--from-step", -1)[0] == 2


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("observation", "0" * 16, "step 5 in observation"),
        ("reward", 0.5, "step 5 in reward: recorded 0.5"),
        ("terminated", True, "step 5 in terminated"),
        ("truncated", True, "step 5 in truncated"),
        ("action", "", "action of agent 0 at step 5 is missing"),
        ("action", "9", "step 6: the environment raised AssertionError"),
    ],
)
def test_the_first_difference_is_named(failure, run_dir, episode, field, value, said):
    for step in (5, 9):
        setattr(episode.rows[step], field, value)
    episode.persist()
    assert said in failure(run_dir)


def test_one_bad_episode_does_not_keep_the_others_from_being_checked(failure, run_dir):
    first, *others = Trajectory.find(run_dir)
    first.table_path.unlink()
    assert f"{len(others)} of {len(others) + 1} episode(s) match" in failure(run_dir)


@pytest.mark.parametrize("cells", range(9))
def test_a_table_that_is_cut_short_names_the_step_that_it_lacks(failure, run_dir, episode, cells):
    lines = episode.table_path.read_text().splitlines(keepends=True)
    episode.table_path.write_text("".join(lines[:6]) + "\t".join(lines[6].split("\t")[:cells]))
    assert "lacks step 5 of agent 0" in failure(run_dir)


def test_a_table_without_one_of_its_rows_names_the_step(failure, run_dir, episode):
    lines = episode.table_path.read_text().splitlines(keepends=True)
    episode.table_path.write_text("".join(lines[:6] + lines[7:]))
    assert "lacks step 5 of agent 0" in failure(run_dir)


def file_of(episode, kind):
    if kind == "environment":
        return next((episode.data_dir / "environments").iterdir())
    return episode.snapshot_path(4) if kind == "snapshot" else episode.table_path.with_suffix(".json")


@pytest.mark.parametrize("damage", [lambda content: content[:20], lambda _: b"Invalid\n"], ids=["cut", "replaced"])
@pytest.mark.parametrize("kind", ["header", "environment", "snapshot"])
def test_a_damaged_file_is_named(failure, run_dir, episode, kind, damage):
    path = file_of(episode, kind)
    path.write_bytes(damage(path.read_bytes()))
    assert path.stem in failure(run_dir, "--from-step", 5)


@pytest.mark.parametrize("kind", ["header", "environment", "snapshot"])
def test_a_newer_format_asks_for_an_upgrade(failure, run_dir, episode, kind):
    path = file_of(episode, kind)
    if kind == "header":
        path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    else:
        path.write_bytes(pickle.dumps({"format": 99}))
    assert "has format 99, and this release reads up to 1. Upgrade" in failure(run_dir, "--from-step", 5)
