"""Figures and tables, and the names and colours of methods."""

import re
import sys
from pathlib import Path

import pytest

from pipeline import ConfigError
from pipeline.cli.report import main
from tests.report.folders import configure, report, study, table, write_run

figure = pytest.importorskip("pipeline.report.figure")

GRU = {"memory": {"_target_": "pipeline.models.cores.gru.GRUStack", "widths": [8]}}
LSTM = {"lstm": [8]}


@pytest.fixture
def sweep():
    """The GRU wins one task and the LSTM the other. Each task has its own learning rate."""
    for env, lr, scores in (("Maze-v0", 0.1, (1, 5)), ("Pond-v0", 0.2, (300, 100))):
        for name, model, score in zip(("gru", "lstm"), (GRU, LSTM), scores, strict=True):
            for seed in (0, 1):
                write_run(f"sweep/{env}/{name}{seed}", [0, score * (1 + seed)], seed, lr, env=env, model=model)


def test_a_method_has_one_name_and_colour_in_every_task_and_format(sweep):
    page = report("sweep")
    assert page.column("groups", "Method") == ["LSTM", "GRU", "GRU", "LSTM"]
    colours = set(
        re.findall(r'"color":"(#\w+)","dash":"solid","width":2},"mode":"[\w+]+","name":"(GRU|LSTM)"', page.source)
    )
    colours |= set(re.findall(r'background: (#\w+)"></i>(GRU|LSTM)', page.source))
    drawn = figure.draw_figure(study("sweep"), [], width=3.25)
    (legend,) = drawn.legends
    in_legend = {line.get_color(): text.get_text() for line, text in zip(legend.get_lines(), legend.texts, strict=True)}
    assert colours == set(in_legend.items()) == {("#0072b2", "GRU"), ("#d55e00", "LSTM")}
    assert len({line.get_marker() for line in legend.get_lines()}) == 2

    maze, pond, iqm, profile = drawn.axes
    ends = [{in_legend[line.get_color()]: line.get_ydata()[-1] for line in axes.lines} for axes in (maze, pond)]
    assert ends == [{"GRU": 1.5, "LSTM": 7.5}, {"GRU": 450, "LSTM": 150}]
    assert [line.get_xdata()[0] for line in iqm.lines[1::2]] == pytest.approx([151, 55])
    assert sorted(set(profile.lines[0].get_ydata())) == [0, 0.25, 0.5, 0.75, 1]


def test_one_command_writes_every_format_and_may_be_given_again(sweep):
    starts = {"f.pdf": b"%PDF", "f.png": b"\x89PNG", "f.SVG": b"<?xml", "t.csv": b"method,", "t.tex": b"% "}
    command = ["sweep", "--panel=iqm", "--width=2", *(f"--out={name}" for name in starts)]
    main(command)
    first = {name: Path(name).read_bytes() for name in starts}
    main(command)
    for name, start in starts.items():
        assert Path(name).read_bytes() == first[name] and first[name].startswith(start)
    assert b"/FontFile2" in first["f.pdf"] and b"/Type3" not in first["f.pdf"]
    assert re.search(rb"/MediaBox \[ 0 0 144 ", first["f.pdf"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("paper.tex", "We ran pipeline report."),
        ("paper.pdf", "%PDF-1.5 /Creator (pipeline report) /Creator (TeX)"),
        ("scores.csv", "task,low,high"),
    ],
)
def test_a_file_of_the_users_is_not_replaced(name, content):
    Path(name).write_text(content)
    with pytest.raises(ConfigError, match="did not write it"):
        main([str(write_run("run").path), "--out", name])
    assert Path(name).read_text() == content


def test_scores_are_normalised_by_the_users_table(sweep, capsys):
    Path("scores.csv").write_text("task,low,high\nMaze,1,2\nPond-v0,0,100\n")
    rows = table("sweep", "--normalize=scores.csv", "--out=t.tex", "--out=p.html", "--label", "LSTM", "Ours")
    assert [
        [row[key] for key in ("task", "statistic", "value", "low", "high")] for row in rows if row["method"] == "GRU"
    ] == [
        ["Maze", "mean_return", "1.5", "1", "2"],
        ["Maze", "mean_normalized", "0.5", "0", "1"],
        ["Pond", "mean_return", "450", "300", "600"],
        ["Pond", "mean_normalized", "4.5", "3", "6"],
        ["", "iqm_normalized", "2", "1.5", "3.5"],
    ]
    assert Path("t.tex").read_text().splitlines()[5:-2] == [
        r"Task & Ours & GRU \\",
        r"\midrule",
        r"Maze & $7.50$ {\scriptsize $[5.00, 10.00]$} & $1.50$ {\scriptsize $[1.00, 2.00]$} \\",
        r"Pond & $150$ {\scriptsize $[100, 200]$} & $450$ {\scriptsize $[300, 600]$} \\",
        r"\midrule",
        r"IQM of normalised score & $3.00$ {\scriptsize $[2.50, 5.50]$} & $2.00$ {\scriptsize $[1.50, 3.50]$} \\",
    ]
    assert "IQM of normalised score" in Path("p.html").read_text() and not capsys.readouterr().err
    with pytest.raises(ConfigError, match="both named 'GRU'"):
        table("sweep", "--label", "LSTM", "GRU")


def test_what_a_table_cannot_show_is_said(capsys):
    write_run("sweep/a", [1], lr=0.1, status="failed")
    write_run("sweep/b", [2], lr=0.2)
    write_run("sweep/c", [3], lr=0.1, env="Pond-v0")
    write_run("sweep/d", [], lr=0.2, env="Pond-v0")
    assert [(row["method"], row["value"], row["low"]) for row in table("sweep") if not row["task"]] == [
        ("lr=0.1", "2", "")
    ]
    warnings = capsys.readouterr().err
    for text in ("a has the status failed", "d has no score", "lr=0.2 has no score in Pond", "give --normalize"):
        assert text in warnings


def test_a_name_has_only_the_settings_that_its_core_needs():
    for env, width in (("Maze-v0", 8), ("Pond-v0", 16)):
        write_run(f"sweep/{env}/gru", env=env, model=GRU)
        for lr in (1e-3, 1e-5):  # the second comes with a width that is tuned to the task
            write_run(f"sweep/{env}/{lr}", env=env, lr=lr, model={"lstm": [4 if lr == 1e-3 else width]})
    assert [method.name for method in study("sweep").methods] == ["GRU", "LSTM, lr=1e-05", "LSTM, lr=0.001"]


def test_a_setting_that_equals_the_seed_in_only_some_runs_is_in_the_name():
    for name, (seed, map_seed) in zip("abc", [(0, 0), (1, 1), (2, 1)], strict=True):
        write_run(f"sweep/{name}", seed=seed, kwargs={"map_seed": map_seed})
    assert [method.name for method in study("sweep").methods] == ["map_seed=0", "map_seed=1"]


def test_a_setting_can_name_the_task():
    for level in (2, 10):
        write_run(f"sweep/{level}", [level], kwargs={"level": level})
    rows = table("sweep", "--task", "env.kwargs.level")
    assert [(row["task"], row["value"]) for row in rows] == [
        ("Maze, level=2", "2"),
        ("Maze, level=10", "10"),
        ("", "6"),
    ]


def test_allow_changes_splits_no_group():
    write_run("sweep/0")
    configure(write_run("sweep/1", seed=1), allow_changes=["algo.lr"])
    assert [row["runs"] for row in table("sweep")] == ["2", "2"]


def test_settings_stay_text():
    for number, value in enumerate(["=SUM(A1)", -1, r"$\x_1$ & 5% <a>--"]):
        write_run(f"sweep/{number}", kwargs={"@k": value}, env="[x]")
    rows = table("sweep", "--out=t.tex", "--out=f.svg", "--panel=iqm")[:3]
    assert [row["env.kwargs.@k"] for row in rows] == [r"$\x_1$ & 5% <a>--", "-1", "'=SUM(A1)"]
    assert rows[1]["method"] == "'@k=-1"
    latex = Path("t.tex").read_text()
    assert r"@k=\$\textbackslash{}x\_1\$ \& 5\% \textless{}a\textgreater{}-{}- & $2.00$" in latex
    assert "Method & {[}x] &" in latex
    assert "DejaVuSans-24" in Path("f.svg").read_text()  # the glyph of a dollar sign


def test_only_figures_need_the_extra(monkeypatch):
    write_run("run")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ConfigError, match="needs the paper extra"):
        main(["run", "--out=f.pdf"])
    assert table("run")[0]["value"] == "2"
