import json
import os
import statistics
from dataclasses import asdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from pipeline import ConfigError
from pipeline.callbacks import EvalCallback
from pipeline.report.logs import Starts
from pipeline.report.run import read_run
from pipeline.runs.folder import RunFolder
from pipeline.selfplay.players import Opponent, Player
from tests.report.folders import SPEEDS, add_metrics, append, report, write_run
from tests.support.running import ROOT, OnStep, episodes_of, train_inline


def read(path="run"):
    return read_run("run", Path(path), points=100)


def test_a_real_run_is_reported_while_it_trains_after_it_fails_and_once_it_is_resumed():
    def train(steps, look):
        callbacks = [EvalCallback(eval_freq=64, n_eval_episodes=1, asynchronous=False), watcher := OnStep(look)]
        train_inline("CartPole-v1", f"total_steps={steps}", "callbacks=[]", callbacks=callbacks, run_dir="run")
        return watcher.seen

    with pytest.raises(ZeroDivisionError):
        train(512, lambda callback: callback.num_time_steps > 200 and 1 / 0)
    failed = read()
    assert (failed.status, failed.reason) == ("failed", "ZeroDivisionError: division by zero")

    assert set(train(512, lambda _: read().status)) == {"running"}
    run, page = read(), report("run")
    assert (run.status, run.resumed_at) == ("finished", [failed.steps])
    assert f"Resumed at {failed.steps} steps" in page.text
    episodes = [(int(row["steps"]), float(row["return"])) for row in episodes_of(Path("run"))]
    for steps, drawn in page.lines()["run"].items():
        assert drawn == pytest.approx(statistics.fmean(total for at, total in episodes if at <= steps), rel=1e-4)
    with np.load("run/evaluations.npz") as scored:
        assert page.lines("Evaluation return")["run"] == dict(
            zip(scored["timesteps"], scored["results"][:, 0], strict=True)
        )

    # A third start, as far as its first line in the log. The summary is still the second's.
    log = RunFolder(Path("run")).log
    append(log, next(line for line in log.read_text().splitlines(keepends=True) if "] Starting " in line))
    assert read().status == "running"


def test_each_sentence_that_is_read_from_the_log_is_one_that_a_run_writes():
    def train(env_id, steps):
        return train_inline(lambda: gym.make(env_id), f"total_steps={steps}", "callbacks=[]", run_dir="run")

    first, log = train("CartPole-v1", 64), RunFolder(Path("run")).log
    assert Starts.read(log) == Starts("<lambda>", {str(first.run_dir)}, [], last_is_open=False)
    with pytest.raises(gym.error.NameNotFound):
        train("Nowhere-v1", 1000)
    starts = Starts.read(log)
    assert (starts.resumed_at, starts.last_is_open, read().status) == ([first.steps], False, "failed")


def test_a_refused_resume_is_not_a_start():
    first = train_inline(lambda: gym.make("CartPole-v1"), "callbacks=[]", run_dir="run")
    log = RunFolder(Path("run")).log
    with pytest.raises(ConfigError, match="space"):
        train_inline(lambda: gym.make("Acrobot-v1"), "callbacks=[]", "total_steps=1000", run_dir="run")
    assert (read().resumed_at, read().status) == ([], "finished")

    # The first release logged such a start, and of its ending only the failure.
    for line in (f"Resuming from the checkpoint at {first.steps} steps", "Starting it in /run", "Failed: spaces"):
        append(log, f"[2026-01-01 00:00:00] {line}\n")
    starts = Starts.read(log)
    assert (starts.resumed_at, starts.last_is_open, read().status) == ([first.steps], False, "finished")


def test_a_folder_of_the_first_release_is_reported():
    page = report(ROOT / "tests/runs/released/checkpoint_v1")
    assert page.lines("Evaluation return") == {"checkpoint_v1": {247: 8.5, 434: 8.5}}


@pytest.mark.parametrize("rest", ["", "3000,3.0,0,9", '3000,3.0,0,99,10,"a ""cell""\n4000,4.0,0,99,10,\n'])
def test_half_written_rows_and_quoted_cells_change_nothing(rest):
    folder = write_run("run", cell='5,5,5,5,5,"é"\n#\r6,6,6,6,6', status=None)
    append(folder.episodes, rest)
    append(folder.metrics, '{"steps": 3000, "seconds": 3')
    run = read()
    assert (run.status, run.steps, run.episodes, run.stat("return"), run.notes) == ("running", 2000, 200, 2, [])


def test_damage_costs_only_the_damaged_part():
    folder = write_run("run", cell="a\rb", status=None)
    for log in (folder.episodes, folder.metrics):
        append(log, "\0\0\0\0garbage\n")
    append(folder.episodes, "3000,3.0,0,102,10,\n")
    (folder.path / "evaluations.npz").write_text("no archive")
    folder.summary.write_text("{")
    run = read()
    assert (run.episodes, run.stat("return"), len(run.notes)) == (201, 3, 3)


def test_steps_that_were_trained_twice_count_once():
    folder = write_run("run", [1, 50, 50], status=None)
    append(folder.episodes, "2000,2.0,0,2,10,\n" * 100 + "3000,3.0,0,3,10,\n" * 100)
    assert report("run").lines() == {"run": {1000: 1, 2000: 2, 3000: 3}}


def test_a_summary_that_the_metrics_have_overtaken_is_ignored():
    write_run("run", status="interrupted")
    add_metrics("run", steps=5000, seconds=5)
    assert (read().status, read().steps) == ("running", 5000)


def test_a_run_that_stopped_writing_is_not_called_running():
    for path in write_run("run", status=None).path.iterdir():
        os.utime(path, (1e9, 1e9))
    assert read().status == "silent"


def test_speeds_are_over_all_starts_and_weighted_by_time():
    write_run("run", [1], status=None)
    add_metrics("run", steps=1500, seconds=3, **{"Eval/steps": 1000, "Eval/episode_reward": float("nan")})
    add_metrics("run", steps=2000, seconds=10, **SPEEDS | {"actor_busy": 0.1, "learner_busy": 0.6, "policy_lag": 12})
    assert (read().stat("steps_per_second"), read().stat("policy_lag")) == (200, 11)
    assert "learner, 58%" in report("run").text


def test_an_off_policy_run_has_charts_of_its_own_metrics():
    write_run("run")
    add_metrics("run", steps=2000, seconds=2, q=7.0, q_loss=0.5)
    page = report("run")
    assert [page.lines(title)["run"] for title in ("Mean Q", "Q loss")] == [{2000: 7}, {2000: 0.5}]


def test_faults_of_any_rank_and_ratings_are_shown():
    folder = write_run("run", restarts=1)
    (crash := folder.crashes / "0001_actor0_rank1").mkdir(parents=True)
    (crash / "cause.txt").write_text("The actor raised\nTraceback\nKeyError: 7\n")
    add_metrics("run", steps=2000, seconds=2, **{"Selfplay/rating": 31.0})
    opponents = [
        asdict(Opponent(opponent_id=name, number=1, opponent_path="", opponent_type="policy", left=left))
        for name, left in (("member", None), ("departed", 5))
    ]
    (folder.path / "selfplay").mkdir()
    standings = {"learner": asdict(Player(mu=31.0)), "opponents": opponents}
    (folder.path / "selfplay/pool.json").write_text(json.dumps({"standings": standings}))
    page = report("run")
    assert "1 restart(s)" in page.text and "0001_actor0_rank1: The actor raised … KeyError: 7" in page.text
    assert page.lines("The learner's rating") == {"run": {2000: 31}}
    assert page.column(None, "Player") == ["the learner", "member"]


@pytest.mark.parametrize(
    "row", ['"1000,1.000,0,1.0,10,', '1000,1.000,0,1.0,10,"', '1000,1.000,"0,1.0,10,', "", "00,1.000,0,1.0,10,"]
)
def test_a_damaged_episode_costs_only_its_row_and_is_counted(row):
    folder = write_run("run", status=None)
    lines = folder.episodes.read_text().split("\n")
    lines[9] = row
    folder.episodes.write_text("\n".join(lines))
    assert (read().episodes, read().notes) == (199, ["1 damaged row(s) of episodes.csv are left out."])


def test_a_damaged_record_of_versions_or_summary_counts_as_lost():
    folder = write_run("run")
    folder.versions.write_text("[]")
    folder.summary.write_text('{"steps": "many"}')
    assert read().steps == 2000


def test_a_carriage_return_stays_inside_its_cell():
    folder = write_run("run", cell="a\r=SUM(1)")
    assert [row["note"] for row in episodes_of(folder.path)] == ["a\r=SUM(1)"] * 200
