import shutil
from pathlib import Path

import pytest

import pipeline
from tests.report.folders import append, report, study, table, write_run

# Member 1 takes over from member 0, and ends as the best. The last generation is under way.
HISTORY = """generation,member,parent,steps,score,algo.lr,model.activation
0,0,,1000,5,0.01,relu
0,1,,1010,,0.0001,tanh
1,0,0,2000,6,0.01,relu
1,1,0,2020,8,0.02,relu
2,0,1,3000,,0.03,relu
2,1,1,30"""


def write_population(path, seed=0):
    for member, score in enumerate((6, 8)):
        write_run(f"{path}/member_{member}", [1, score], seed, lr=0.01 * (1 + member + seed))
    shutil.copytree(f"{path}/member_1", f"{path}/best")
    Path(path, "pbt.csv").write_text(HISTORY)


def test_the_page_draws_the_family_tree_and_the_schedules():
    write_population("pbt")
    page = report("pbt")
    assert page.column("runs", "Method") == ["Member 1", "Member 0"]
    others, best, scored, unscored = page.charts["Family tree"]["data"]
    assert (best["x"], best["y"]) == ([0, 1, None], [0, 1, None])
    assert (others["x"], others["y"]) == ([0, 1, None, 1, 2, None], [0, 0, None, 1, 0, None])
    assert (scored["marker"]["color"], unscored["x"]) == ([5, 6, 8], [0, 2])
    rates = page.charts["Schedule of algo.lr"]
    assert rates["data"][1]["x"] == [0, 1000, None, 1000, 1000, 2020, None]
    assert rates["data"][1]["y"] == [0.01, 0.01, None, 0.01, 0.02, 0.02, None]
    assert rates["layout"]["yaxis"]["type"] == "log"
    assert page.charts["Schedule of model.activation"]["data"][0]["y"][:2] == ["tanh", "tanh"]


def test_the_figure_draws_them_too():
    figure = pytest.importorskip("pipeline.report.figure")
    write_population("pbt")
    panels = {axes.get_title(): axes for axes in figure.draw_figure(study("pbt"), [], 6.75).axes if axes.lines}
    assert list(panels) == ["Maze", "Family tree of pbt", "Schedule of algo.lr", "Schedule of model.activation"]
    thick = {
        title: [line.get_xydata().tolist() for line in axes.lines if line.get_linewidth() > 1]
        for title, axes in panels.items()
    }
    assert thick["Family tree of pbt"] == [[[0, 0], [1, 1]]]
    assert thick["Schedule of algo.lr"][1] == [[1000, 0.01], [1000, 0.02], [2020, 0.02]]


def test_the_best_is_not_counted_twice():
    pytest.importorskip("pandas")
    write_population("pbt")
    write_run("other/best")
    assert set(pipeline.load_runs("pbt/best", ".")["run"]) == {"other/best", "pbt/member_0", "pbt/member_1"}


def test_the_best_of_several_populations_are_seeds_of_one_method():
    for seed in (0, 1):
        write_population(f"pbt{seed}", seed)
    write_run("fixed")
    rows = table("pbt0/best", "pbt1/best", "fixed")[:2]
    assert [(row["algo.lr"], row["runs"], row["value"]) for row in rows] == [("PBT", "2", "8"), ("0.001", "1", "2")]


def test_a_damaged_history_costs_only_its_charts(capsys):
    write_population("pbt")
    append(Path("pbt/pbt.csv"), "\n")
    assert [row["value"] for row in table("pbt") if row["task"]] == ["6", "8"]
    assert "pbt.csv cannot be read. Line 7 is damaged" in capsys.readouterr().err
