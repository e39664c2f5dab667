"""What a run says of its graphs, in its log and in summary.json."""

import json

import numpy as np

from pipeline.accel import cpu_graph
from pipeline.accel.recording import Fallback
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result
from tests.support.running import summary_of, train_in_processes, train_inline


def broken(*arguments):
    raise TypeError("the signature has changed")


def test_graphs_that_work_are_in_the_summary():
    result = train_in_processes("CartPole-v1", "callbacks=[]")
    assert summary_of(result.run_dir)["graphs"] == {"learner": "used", "predictor": "used"}
    assert Result.read(RunFolder(result.run_dir)) == result
    assert "graphs" not in (result.run_dir / "train.log").read_text().replace(str(result.run_dir), "")


def test_a_predictor_with_several_networks_warns_once_and_the_summary_shows_it(monkeypatch):
    monkeypatch.setattr(cpu_graph.CpuGraph, "replay", broken)
    result = train_inline("CartPole-v1", "callbacks=[]", "deterministic=true", "env.num_envs=4", "total_steps=256")
    assert summary_of(result.run_dir)["graphs"] == {"learner": "unused", "predictor": "failed"}
    assert (result.run_dir / "train.log").read_text().count("The predictor runs without graphs") == 1


def test_the_learners_failure_is_in_the_summary(monkeypatch):
    monkeypatch.setattr(cpu_graph.CpuGraph, "replay", broken)  # in this process only
    result = train_in_processes("CartPole-v1", "callbacks=[]")
    assert summary_of(result.run_dir)["graphs"] == {"learner": "failed", "predictor": "used"}
    assert (result.run_dir / "train.log").read_text().count("The learner runs without graphs") == 1


def test_a_restarted_predictor_does_not_try_again(caplog):
    gauge = np.zeros(2)
    for _ in range(2):
        assert Fallback("predictor", gauge).attempt(broken) is None
    assert caplog.text.count("without graphs") == 1


def test_a_summary_from_before_the_field_is_read(tmp_path):
    folder = RunFolder(tmp_path)
    folder.summary.write_text(json.dumps({"format": 1, "status": "finished", "steps": 8}))
    assert Result.read(folder) == Result(tmp_path, format=1, status="finished", steps=8)
