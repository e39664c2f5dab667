import math
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from pipeline.cli.report import main
from pipeline.errors import ConfigError
from tests.report.folders import append, report, write_run
from tests.support.running import contents_of, execute


def test_seeds_are_grouped_and_ranked():
    for seed in (0, 1):
        write_run(f"sweep/a/lr=0.1,env=maze,seed={seed}", [1 + seed, 2 + 2 * seed], seed, lr=0.1)
        write_run(f"sweep/b/lr=0.2,env=maze,seed={seed}", [0, 7], seed, lr=0.2)
    before = contents_of(Path("sweep"))
    page = report("sweep", "sweep/a")
    assert page.lines() == {"lr=0.1": {1000: 1.5, 2000: 3}, "lr=0.2": {1000: 0, 2000: 7}}
    assert page.lines("Return by time")["lr=0.1"] == {1: 1.5, 2: 3}
    assert page.charts["Return by steps"]["data"][0]["y"] == [2, 4, 2, 1]  # along the highest, and back on the lowest
    assert page.column("groups", "algo.lr") == ["0.2", "0.1"]
    assert page.column("groups", "Score") == ["7.00 ± 0", "3.00 ± 1.41"]
    assert page.column("groups", "Bottleneck") == ["actor, 90%"] * 2
    assert page.column("runs", "Folder")[0] == "b/lr=0.2,seed=0"
    assert page.source.count("* plotly.js v") == 1
    assert contents_of(Path("sweep")) == before


def test_the_mean_is_dotted_once_a_seed_has_ended():
    write_run("sweep/0", [1, 1, 5, 5], seed=0)
    write_run("sweep/1", [3, 3], seed=1, status="failed", reason="The simulator is gone")
    page = report("sweep")
    assert page.lines() == {"2 runs": {1000: 2, 2000: 2}}
    assert page.lines(dash="dot") == {"2 runs": {2000: 2, 3000: 5, 4000: 5}}
    assert page.column("groups", "Runs") == ["1 finished 1 failed"]
    assert "The simulator is gone" in page.text


def test_settings_that_follow_the_seed_or_the_folder_split_no_group():
    for seed in (1, 10):
        write_run(f"sweep/{seed}", seed=seed, kwargs={"map_seed": seed, "videos": f"{Path.cwd()}/sweep/{seed}/videos"})
    assert report("sweep").column("groups", "Runs") == ["2 finished"]


def test_a_setting_that_is_newer_than_a_run_splits_no_group():
    write_run("sweep/new", seed=0)
    old = write_run("sweep/old", seed=1).config
    text, dropped = re.subn(r"  (library|normalize_pixels|predictor_device): .*\n", "", old.read_text())
    old.write_text(text)
    assert (dropped, report("sweep").column("groups", "Runs")) == (3, ["2 finished"])


def test_any_setting_that_a_run_lacks_counts_as_its_default():
    complete = yaml.safe_load(write_run("sweep/complete").config.read_text())
    sections = ["model", "algo", "topology", "recovery"]
    for seed, section in enumerate(sections, start=1):
        write_run(f"sweep/empty_{section}").config.write_text(yaml.safe_dump(complete | {section: {}, "seed": seed}))
    assert report("sweep").column("groups", "Runs") == ["5 finished"]


def test_each_environment_has_its_own_ranking():
    for env in ("Maze-v0", "Pond-v0"):
        for lr in (0.1, 0.2):
            write_run(f"runs/{env}/{lr}", [lr], lr=lr, env=env)
    assert report("runs").column("groups", "Group") == ["1", "2", "1", "2"]


def test_only_the_best_of_many_groups_are_coloured():
    for trial in range(12):
        write_run(f"sweep/{trial}", [trial], lr=(trial + 1) / 7000)
    page = report("sweep")
    named = [trace["name"] for trace in page.charts["Return by steps"]["data"] if trace["showlegend"]]
    assert (len(named), named[-1], len(page.tables["groups"])) == (8, "lr=0.001714", 12)
    assert "the other 4" in page.text
    dots = page.charts["Score by algo.lr"]["data"]
    assert [(dot["x"], dot["y"]) for dot in dots] == [([(trial + 1) / 7000], [trial]) for trial in range(12)]


def test_markup_in_a_setting_stays_text_on_an_axis():
    for trial in range(5):
        write_run(f"sweep/{trial}", [trial], kwargs={"<b>": f"<i>{trial}"})
    chart = report("sweep").charts["Score by env.kwargs.<b>"]
    assert (chart["layout"]["xaxis"]["title"]["text"], chart["data"][0]["x"]) == (
        "env.kwargs.&lt;b&gt;",
        ["&lt;i&gt;0"],
    )


def test_runs_without_episodes_or_finite_returns_rank_last():
    write_run("sweep/empty", [], lr=0.1)
    write_run("sweep/infinite", [math.inf, math.nan], lr=0.2)
    write_run("sweep/partly", [-3, -math.inf], lr=0.3)
    page = report("sweep")
    assert page.column("groups", "Score") == ["-3.00", "\N{EN DASH}", "\N{EN DASH}"]
    assert "100 episode(s) whose return is not finite" in page.text
    assert "No episode has ended" in report("sweep/empty").text


def test_an_unreadable_run_is_named_beside_the_others(capsys):
    write_run("sweep/good")
    write_run("sweep/broken").config.write_text("env: [")
    (write_run("sweep/future").path / "versions.json").write_text('{"format": 99}')
    page = report("sweep")
    assert list(page.lines()) == ["good"]
    assert "2 unreadable" in page.text and "Upgrade rl-pipeline" in page.text
    assert "broken cannot be read" in capsys.readouterr().err


def test_links_are_followed_once_and_any_folder_name_will_do():
    write_run(os.fsdecode(b"elsewhere/caf\xe9"))
    write_run("picked/own", seed=1)
    Path("picked/link").symlink_to("../elsewhere")
    Path("picked/loop").symlink_to(".")
    assert report("picked").column("runs", "Folder") == ["link/caf?", "own"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere", "nowhere does not exist"),
        ("run other", "There is no run under other"),
        ("run/summary.json", "is not a folder"),
        ("broken", "No run can be read"),
        ("run --out run", "is a folder"),
        ("run --out fig.docx", "format that is not supported"),
        ("run --out t.csv --out run/episodes.csv", "did not write it"),
        ("run --out t.csv --out fig.svg --panel population", "needs a sweep with pbt.csv"),
        ("run --out fig.pdf --width 600", "Give it in inches"),
        ("run --label GRU Ours", "Use one of these: APPO, Feed-forward; Maze"),
        ("run --task env.kwarg", "is not a setting"),
        ("run --normalize nowhere.csv", "Cannot read nowhere.csv"),
        ("run --out run/summary.json", "is not a page"),
        ("run --out run/summary.json/page.html", "Cannot write"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(arguments, message):
    write_run("run")
    write_run("broken").config.unlink()
    Path("other").mkdir()
    Path("other/config.yaml").write_text("of: another tool")
    before = contents_of(Path())
    with pytest.raises(ConfigError, match=message):
        main(arguments.split())
    assert contents_of(Path()) == before


def test_a_million_episodes_make_a_small_page_without_heavy_imports():
    folder = write_run("run", [], status=None)
    append(folder.episodes, "".join(f'{batch}000,{batch},0,{batch},10,"a, b"\n' * 100 for batch in range(1, 10_001)))
    script = (
        "import sys; from pipeline.cli.report import main; main(['run']);"
        "print(sys.modules.keys() & {'torch', 'pandas', 'openskill', 'flask'})"
    )
    done = execute(sys.executable, "-c", script)
    assert done.stdout.splitlines() == ["Wrote report.html for 1 run(s)", "set()"], done.stderr
    own_part = Path("report.html").read_text().partition("* plotly.js v")[0]
    assert "1,000,000 episodes" in own_part and len(own_part) < 100_000
