"""TensorBoard and Weights & Biases, read back from their own files."""

import errno
import json
import struct
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.actor.episode_info import InfoNumbers
from pipeline.callbacks import TensorBoardCallback
from tests.callbacks.subjects import train
from tests.support.forking.popen import forked_scripts
from tests.support.probes import laid_out
from tests.support.running import INLINE, PIPELINE, OnStep, execute, metrics_of, train_in_processes
from tests.support.toys import Paid

INFO = {"coins": 3, "won": True, "boss": {"health": np.float32(0.5)}, "level": "cave"}
INFO_NUMBERS = {"info/coins": 3, "info/won": 1, "info/boss/health": 0.5}


def scalars(folder):
    reader = EventAccumulator(str(folder)).Reload()
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def info_numbers(folder):
    return {tag: points[0][1] for tag, points in scalars(folder).items() if tag.startswith("info/")}


def test_tensorboard_has_every_figure_of_the_metrics():
    folder, expected = train(TensorBoardCallback(), env=Paid).run_dir, defaultdict(list)
    for row in metrics_of(folder):
        for name in row.keys() - {"steps"}:
            expected[name].append((row["steps"], float(np.float32(row[name]))))
    assert scalars(folder / "tensorboard") == expected != {}


def test_tensorboard_can_be_read_during_the_run():
    def look(callback):
        callback.agent.record({"mine": 7}, now=True)
        return scalars("run/boards")["mine"][-1]

    train([TensorBoardCallback("run/boards"), looks := OnStep(look)], "total_steps=64")
    assert looks.seen == [(32, 7), (64, 7)]


def test_tensorboard_puts_a_late_score_at_the_step_that_earned_it():
    late = OnStep(lambda callback: callback.agent.record({"Eval/steps": 5, "Eval/episode_reward": 2}, now=True))
    train([TensorBoardCallback("run/boards"), late], "total_steps=32")
    assert scalars("run/boards")["Eval/episode_reward"] == [(5, 2)]


def test_tensorboard_gets_the_numbers_of_final_infos_from_a_real_actor():
    info = INFO
    train_in_processes(lambda: Paid(info=info), run_dir="run")
    assert info_numbers("run/tensorboard") == INFO_NUMBERS


@pytest.mark.parametrize("layout", ["NEXT_STEP", "SAME_STEP", "DISABLED"])
def test_tensorboard_gets_the_numbers_of_final_infos_from_vector_environments(layout):
    train(TensorBoardCallback("run/boards"), env=laid_out(layout, lambda env_index: Paid(info=INFO)))
    assert info_numbers("run/boards") == INFO_NUMBERS


def test_runs_that_share_a_log_dir_get_a_subfolder_each_and_keep_it_when_resumed():
    for run_dir, steps in (("a/0", 32), ("b/0", 64), ("a/0", 96)):
        train(TensorBoardCallback("boards"), f"total_steps={steps}", run_dir=run_dir)
    curves = [[step for step, _ in scalars(folder)["updates"]] for folder in Path("boards").iterdir()]
    assert sorted(curve[-1] for curve in curves) == [64, 96]


def test_a_disk_that_is_full_when_tensorboard_starts_is_a_warning(monkeypatch, caplog):
    open_path = Path.open

    def open_unless_events(path, *args, **kwargs):
        if "tfevents" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_path(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_unless_events)
    assert train(TensorBoardCallback(), "total_steps=32").status == "finished"
    assert "TensorBoard gets no curves" in caplog.text


def test_an_info_number_is_counted_only_where_it_is_there_and_finite():
    numbers = InfoNumbers()
    for info in ({"a": 1}, {"a": np.array([2.0]), "b": np.zeros(2)}, {}, {"a": float("nan")}):
        numbers.add(info)
    assert numbers.take() == {"info/a": (3.0, 2)}


def execute_with_wandb(home, *argv):
    """In a child, since wandb's helper process lasts as long as its caller."""
    pytest.importorskip("wandb")
    with pytest.MonkeyPatch.context() as patch, forked_scripts():
        for name in ("CACHE", "CONFIG", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(home / name))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("WANDB__DISABLE_STATS", "true")
        patch.setenv("WANDB__DISABLE_MACHINE_INFO", "true")
        done = execute(*argv, cwd=home)
    assert done.returncode == 0, done.stderr


def wandb_records_by_kind(run_dir):
    (path,) = run_dir.glob("wandb/offline-run-*/*.wandb")
    records = defaultdict(list)
    for record in wandb_records(path):
        kind = record.WhichOneof("record_type")
        records[kind].append(getattr(record, kind))
    return records


def wandb_records(path):
    """The file is a LevelDB log, after a header of 7 bytes. A record may be split between blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, record, block = path.read_bytes(), 7, b"", 32_768
    while at < len(content):
        if (left := block - at % block) < 7:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        record, at = record + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(record)
            record = b""


class TestWandbOffline:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        home = tmp_path_factory.mktemp("wandb")
        overrides = [
            "env.factory=tests.support.toys:Paid",
            "+env.kwargs.info={coins:3}",
            "callbacks=[wandb,eval]",
            "callbacks.wandb.args={mode:offline,project:trials,tags:[first]}",
            "callbacks.eval.args.eval_freq=64",
            "hydra.run.dir=monday",
        ]
        execute_with_wandb(home, *PIPELINE, "train", *INLINE, *overrides)
        records = wandb_records_by_kind(home / "monday")
        rows = [
            {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in row.item}
            for row in records["history"]
        ]
        return SimpleNamespace(folder=home / "monday", rows=rows, records=records)

    def test_has_every_row_of_the_metrics(self, run):
        ours = [{name: value for name, value in row.items() if not name.startswith("_")} for row in run.rows]
        assert all(row.items() <= theirs.items() for row, theirs in zip(metrics_of(run.folder), ours, strict=True))

    def test_has_the_numbers_of_final_infos(self, run):
        assert {row["info/coins"] for row in run.rows if "info/coins" in row} == {3}

    def test_is_named_as_asked(self, run):
        start = run.records["run"][0]
        assert (start.project, start.display_name, list(start.tags)) == ("trials", "monday", ["first"])

    def test_has_the_configuration(self, run):
        config = {item.key: json.loads(item.value_json) for item in run.records["run"][0].config.update}
        assert config["algo"]["rollout"] == 8

    def test_plots_scores_against_their_own_steps(self, run):
        axes = {metric.name: metric.step_metric for metric in run.records["metric"]}
        assert (axes["Eval/episode_reward"], axes["mean_return"]) == ("Eval/steps", "steps")

    def test_is_finished(self, run):
        assert [ending.exit_code for ending in run.records["exit"]] == [0]


FAILS_AND_TRIES_AGAIN = """
from pipeline.callbacks import WandbCallback
from tests.callbacks.subjects import train

try:
    train([WandbCallback(mode="offline"), lambda *_: 1 / 0], run_dir="first")
except ZeroDivisionError:
    train(WandbCallback(mode="offline"), run_dir="second")
"""


RESUMES_AND_JOINS_THE_CALLERS_RUN = """
import wandb

train(WandbCallback(mode="offline"), "total_steps=32", run_dir="resumed")
train(WandbCallback(mode="offline"), "total_steps=64", run_dir="resumed")
with wandb.init(mode="offline", dir="caller") as run:
    train(WandbCallback(mode="offline"), "total_steps=32", run_dir="joined")
    if wandb.run is run:
        run.log({"afterwards": 1})
"""


class TestWandbInAScript:
    @pytest.fixture(scope="class")
    @staticmethod
    def home(tmp_path_factory):
        home = tmp_path_factory.mktemp("script")
        execute_with_wandb(home, sys.executable, "-c", FAILS_AND_TRIES_AGAIN + RESUMES_AND_JOINS_THE_CALLERS_RUN)
        return home

    def test_marks_a_failed_run_as_failed_and_not_the_one_that_is_tried_in_its_place(self, home):
        endings = [ending for name in ("first", "second") for ending in wandb_records_by_kind(home / name)["exit"]]
        assert [ending.exit_code for ending in endings] == [1, 0]

    def test_gives_each_offline_start_an_id_of_its_own(self, home):
        assert len({path.name for path in home.glob("resumed/wandb/offline-run-*/*.wandb")}) == 2

    def test_logs_to_the_callers_run_and_leaves_it_open(self, home):
        rows = wandb_records_by_kind(home / "caller")["history"]
        assert {item.key or item.nested_key[0] for row in rows for item in row.item} >= {"steps", "afterwards"}
