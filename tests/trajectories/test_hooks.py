"""A user's episode callback, chosen from Hydra's list, in training and in `pipeline eval`."""

import json
import os
import shutil

import pytest

from pipeline.cli import eval as eval_command
from pipeline.trajectories import Trajectory
from tests.support.running import SMALL, command, summary_of
from tests.trajectories.recording import WALK, record
from tests.trajectories.worlds import LENGTH, Complainer, Diary, Walk

EPISODE = [("start", 0), *(("step", step) for step in range(1, LENGTH + 1)), ("end", LENGTH)]
AT_THE_START = {"env_index", "seed", "step", "observation", "info"}
AFTER_A_STEP = {*AT_THE_START, "action", "reward", "terminated", "truncated"}


def diary_in(folder, index=0):
    return [json.loads(line) for line in (folder / f"diary{index}.jsonl").read_text().splitlines()]


def hooks_in(diary):
    return [(line["hook"], line["step"]) for line in diary]


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf")
    (folder / "callbacks").mkdir()
    (folder / "callbacks" / "diary.yaml").write_text("diary: {id: tests.trajectories.worlds.Diary, args: {author: me}}")
    return folder


@pytest.fixture(scope="module")
def trained(conf, tmp_path_factory):
    """By two real actors, of two environments each."""
    run_dir = tmp_path_factory.mktemp("run")
    overrides = [*SMALL, *WALK, "topology.actors=2", "topology.envs_per_actor=2", "total_steps=1024"]
    done = command(
        "train", "--config-dir", conf, *overrides, "callbacks=[checkpoint,diary]", f"hydra.run.dir={run_dir}"
    )
    assert done.returncode == 0, done.stderr
    return run_dir


@pytest.fixture
def plain():
    return record(None, *WALK, "snapshots.interval=null")


def evaluate(run_dir, *arguments):
    eval_command.main([*map(str, [run_dir, *arguments]), "--episodes", "2", "--seed", "40"])
    return run_dir / "trajectories" / "eval"


@pytest.mark.parametrize("index", range(4))
def test_every_environment_calls_the_hooks_in_order(trained, index):
    called = hooks_in(diary_in(trained / "trajectories", index))
    assert called == (EPISODE * len(called))[: len(called)] != []


def test_a_hook_comes_after_the_reset_or_step_that_it_tells_of(trained):
    assert {line["step"] - line["env_steps"] for line in diary_in(trained / "trajectories")} == {0}


@pytest.mark.parametrize(("hook", "keywords"), [("start", AT_THE_START), ("step", AFTER_A_STEP), ("end", AFTER_A_STEP)])
def test_a_hook_gets_the_documented_keywords(trained, hook, keywords):
    lines = (line for index in range(4) for line in diary_in(trained / "trajectories", index))
    assert keywords <= set(next(line["keywords"] for line in lines if line["hook"] == hook))


def test_the_hooks_run_in_the_actors(trained):
    pids = [diary_in(trained / "trajectories", index)[0]["pid"] for index in range(4)]
    assert pids[0] == pids[1] != pids[2] == pids[3] != os.getpid()


def test_several_callbacks_get_each_hook_in_the_lists_order():
    run_dir = record(Walk, callbacks=[Diary("first"), Diary("second")])
    assert [line["author"] for line in diary_in(run_dir / "trajectories")[:4]] == ["first", "second"] * 2


def test_a_hook_that_raises_ends_the_run(tmp_path):
    with pytest.raises(RuntimeError, match="a complaint"):
        record(Walk, callbacks=[Complainer()], run_dir=tmp_path)
    assert summary_of(tmp_path)["status"] == "failed"


def test_eval_calls_the_callback_that_the_run_was_trained_with(trained, tmp_path):
    assert hooks_in(diary_in(evaluate(shutil.copytree(trained, tmp_path / "copy")))) == EPISODE * 2


def test_eval_can_leave_it_out(trained, tmp_path):
    assert not evaluate(shutil.copytree(trained, tmp_path / "copy"), "callbacks=[]").exists()


@pytest.mark.parametrize("choice", ["callbacks=[diary]", "+callbacks=diary"])
def test_eval_takes_a_callback_from_the_users_folder(plain, conf, choice):
    diary = diary_in(evaluate(plain, choice, "callbacks.diary.args.author=you", "--config-dir", conf))
    assert [(line["author"], line["seed"]) for line in diary if line["hook"] == "end"] == [("you", 40), ("you", 41)]


def test_eval_records_every_step_when_asked(plain):
    episodes = Trajectory.find(evaluate(plain, "snapshots=every_step"))
    found = [(episode.seed, len(episode.snapshot_steps()), episode.verify(5)) for episode in episodes]
    assert found == [(40, LENGTH + 1, 5), (41, LENGTH + 1, 5)]


def test_an_episode_that_eval_cuts_off_is_kept_as_far_as_it_got(plain):
    episodes = Trajectory.find(evaluate(plain, "snapshots=every_100", "--max-steps", 3))
    assert [len(episode) for episode in episodes] == [3, 3]
