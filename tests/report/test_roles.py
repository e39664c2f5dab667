import json
from dataclasses import asdict

import pytest

import pipeline
from pipeline.selfplay.players import Player
from tests.report.folders import add_metrics, append, configure, report, study, table, write_run


def write_game(path, seed=0, log_keys=("note",)):
    """The hunters get 10 and then 20, plus the seed, and the prey the opposite. Only the hunters are trained."""
    folder = write_run(path, [], seed)
    configure(folder, **{"env.log_keys": list(log_keys)})
    folder.episodes.write_text(f"steps,seconds,agent,return,length,{','.join(log_keys)},role\n")
    for second in (1, 2):
        score = 10 * second + seed
        rows = f'{second}000,{second},0,{score},5,"a,\nb",hunters\n{second}000,{second},1,{-score},5,hunters,prey\n'
        append(folder.episodes, rows * 100)
        metrics = {"mean_return": score, "entropy": 0.5, "roles/hunters/entropy": 0.5, "roles/prey/info/caught": 1}
        for role, value in (("hunters", score), ("prey", -score)):
            metrics |= {f"roles/{role}/mean_return": value, f"Eval/roles/{role}/episode_reward": 2 * value}
        evaluation = {"Eval/steps": 1000 * second, "Eval/episode_reward": 99}
        add_metrics(path, steps=1000 * second, seconds=second, **metrics, **evaluation)
    summary = json.loads(folder.summary.read_text()) | {"steps": 2000, "seconds": 2, "mean_return": score}
    summary["roles"] = {
        "hunters": {"mean_return": score, "episodes": 200},
        "prey": {"mean_return": -score, "episodes": 200},
    }
    folder.summary.write_text(json.dumps(summary))
    return folder


def test_each_role_has_its_own_curves():
    write_game("run")
    hunters, prey = (task.runs[0] for task in study("run").comparisons)
    assert (hunters.task, prey.task, prey.episodes) == ("Maze-v0 (hunters)", "Maze-v0 (prey)", 200)
    assert [run.curves["return", "steps"].y.tolist() for run in (hunters, prey)] == [[10, 20], [-10, -20]]
    assert [run.stat("Eval/episode_reward") for run in (hunters, prey)] == [40, -40]
    assert [("entropy", "steps") in run.curves for run in (hunters, prey)] == [True, False]
    assert [("info/caught", "steps") in run.curves for run in (hunters, prey)] == [False, True]
    page = report("run")
    assert "1 finished 2,000 steps" in page.text and page.lines() == {"run": {1000: -10, 2000: -20}}


def test_each_side_has_its_own_rating_and_the_pool_that_it_plays():
    folder = write_game("run")
    add_metrics("run", steps=2000, seconds=2, **{"Selfplay/hunters/rating": 31.0, "Selfplay/prey/rating": 19.0})
    for side, rating in (("hunters", 19.0), ("prey", 31.0)):
        (pool := folder.path / "selfplay" / side).mkdir(parents=True)
        standings = {"learner": asdict(Player(mu=rating)), "opponents": []}
        (pool / "pool.json").write_text(json.dumps({"standings": standings}))
    hunters, prey = (task.runs[0] for task in study("run").comparisons)
    assert [{side: rows[0].mu for side, rows in run.pools.items()} for run in (hunters, prey)] == [
        {"prey": 31},
        {"hunters": 19},
    ]
    assert ("Selfplay/prey/rating", "steps") not in hunters.curves
    page = report("run")
    assert page.lines("The learner's rating: prey") == {"run": {2000: 19}} and "The pool of run: prey" in page.text


def test_a_role_is_named_after_its_own_algorithm_and_core():
    own = {"algo": {"_target_": "pipeline.algorithms.r2d2.R2D2"}, "model": {"lstm": [64]}}
    configure(write_game("run"), **{"policies.prey": own})
    assert [row["method"] for row in table("run")][:2] == ["APPO, Feed-forward", "R2D2, LSTM"]


def test_no_score_mixes_roles():
    for seed in (0, 2):
        write_game(f"sweep/{seed}", seed)
    assert [(row["task"], row["role"], row["value"]) for row in table("sweep")] == [
        ("Maze (hunters)", "hunters", "21"),
        ("Maze (prey)", "prey", "-21"),
        ("", "hunters", "21"),
        ("", "prey", "-21"),
    ]


def test_a_row_that_has_lost_its_role_is_damaged():
    append(write_game("run").episodes, "2000,2,0,1000,5,note\n")
    (run,) = study("run").runs
    assert ([part.role for part in run.roles], run.notes) == (
        ["hunters", "prey"],
        ["1 damaged row(s) of episodes.csv are left out."],
    )


def test_a_log_key_named_role_is_not_a_role():
    pytest.importorskip("pandas")
    write_game("runs/game", log_keys=["role"])
    alone = write_run("runs/alone", cell="scout")
    configure(alone, **{"env.log_keys": ["role"]})
    alone.episodes.write_text(alone.episodes.read_text().replace("note", "role"))
    assert "role" not in pipeline.load_runs("runs/alone")
    episodes = pipeline.load_runs("runs")
    assert episodes.groupby("role")["return"].mean().to_dict() == {"hunters": 15, "prey": -15}
    assert episodes["role"].isna().sum() == 200
