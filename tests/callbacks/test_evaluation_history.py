"""A long history of evaluations."""

import json
from pathlib import Path

import pytest

from pipeline.callbacks import evaluation_history
from pipeline.callbacks.evaluation_history import EvaluationHistory
from pipeline.config.schema import Config
from pipeline.evaluation import Scores
from pipeline.files import write_atomically
from pipeline.runs.folder import RunFolder
from pipeline.runs.identity import RunIdentity
from tests.callbacks.subjects import evaluations


@pytest.fixture
def written(monkeypatch):
    """The size of each archive that is written."""
    sizes = []

    def write(path, content):
        sizes.append(len(content))
        write_atomically(path, content, durable=False)

    monkeypatch.setattr(evaluation_history, "write_atomically", write)
    return sizes


def history_of(count):
    history = EvaluationHistory(RunFolder(Path("run")), None, RunIdentity("one", Config()))
    for steps in range(1, count + 1):
        history.add(steps, Scores([float(steps)], [1], [None]))
    return history


def test_what_is_written_grows_only_as_the_history_does(written):
    history_of(2000).flush()
    assert evaluations()["timesteps"] == list(range(1, 2001))
    assert sum(written) < 20 * written[-1]
    assert [path.name for path in Path("run").iterdir()] == ["evaluations.npz"]


def test_a_kill_loses_none_of_the_evaluations_that_the_archive_lacked(written):
    history_of(105)
    assert len(evaluations()["timesteps"]) < 104
    resumed = history_of(0)
    resumed.read()
    resumed.cut(104)
    assert evaluations()["results"] == [[steps] for steps in range(1, 105)]


@pytest.mark.parametrize("change", [{"timesteps": "x"}, {"results": ["x"]}, {"results": []}, {"successes": 1}])
def test_a_line_with_a_wrong_value_is_left_out(written, change):
    history_of(102)
    newest = Path("run/evaluations.newest.jsonl")
    *lines, last = newest.read_text().splitlines()
    entry = json.loads(last)
    entry["evaluation"] |= change
    newest.write_text("\n".join([*lines, json.dumps(entry)]))
    resumed = history_of(0)
    resumed.read()
    resumed.cut(200)
    assert evaluations()["timesteps"] == list(range(1, 102))
