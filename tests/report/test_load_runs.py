from pathlib import Path

import pytest

import pipeline
from tests.report.folders import append, configure, write_run

pytest.importorskip("pandas")

COLUMNS = ["run", "seed", "steps", "seconds", "return", "length"]


def test_each_episode_has_a_row_with_the_settings_that_vary():
    write_run("sweep/a", [1, 2], seed=3, lr=0.1, kwargs={"map": "x"})
    configure(write_run("sweep/b", [5], lr=0.2, model={"lstm": [8]}), allow_changes=["algo.lr"])
    episodes = pipeline.load_runs("sweep", Path("sweep/a"))
    assert list(episodes) == [*COLUMNS, "env.kwargs.map", "model.lstm", "algo.lr"]
    assert episodes.iloc[199].tolist() == ["a", 3, 2000, 2.0, 2.0, 10, "x", "[]", 0.1]
    assert episodes["env.kwargs.map"].isna().sum() == 100
    assert episodes.groupby(["model.lstm", "algo.lr"])["return"].mean().to_dict() == {("[]", 0.1): 1.5, ("[8]", 0.2): 5}
    assert [episodes[column].dtype.kind for column in COLUMNS[1:]] == list("iiffi")


def test_a_run_without_episodes_gives_the_columns_alone():
    episodes = pipeline.load_runs(write_run("run", []).path)
    assert (list(episodes), len(episodes)) == (COLUMNS, 0)


def test_what_cannot_be_read_gets_a_warning():
    append(write_run("sweep/good").episodes, "garbage\n3000,3.0,0,9")
    write_run("sweep/broken").config.write_text("env: [")
    with pytest.warns(UserWarning, match="broken cannot be read"), pytest.warns(UserWarning, match="1 damaged row"):
        assert len(pipeline.load_runs("sweep")) == 200


@pytest.mark.parametrize(("paths", "message"), [([], "one or more"), ([["a"]], "one or more"), (["a"], "not exist")])
def test_a_mistake_is_named(paths, message):
    with pytest.raises(pipeline.ConfigError, match=message):
        pipeline.load_runs(*paths)
