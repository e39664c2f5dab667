"""Runs that each release wrote, by make.py, are opened whole by this one."""

import json
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.cli import eval as eval_command
from pipeline.cli import replay as replay_command
from pipeline.selfplay import BaseSampleStrategy
from pipeline.trajectories import Trajectory
from tests.released import worlds
from tests.released.make import MAKERS, decisions
from tests.released.stored import RELEASES
from tests.released.worlds import Lights, Raise
from tests.support.running import episodes_of, metrics_of, summary_of


def test_the_first_releases_runs_are_there():
    assert "0.1.0" in RELEASES


@pytest.mark.filterwarnings("ignore:This policy was trained with the masks")
@pytest.mark.parametrize("name", MAKERS)
def test_every_checkpoint_acts_and_values_as_it_did(stored, name):
    folder, facts = stored(name)
    for path, then in facts["decisions"].items():
        now = decisions(pipeline.load_policy(folder / path), facts["observations"])
        np.testing.assert_allclose(now, then, rtol=1e-4, atol=1e-5, err_msg=path)


def test_the_best_checkpoint_scores_what_the_evaluations_say(stored, capsys):
    folder, _ = stored("interrupted")
    eval_command.main([str(folder), "snapshots.interval=null", "--checkpoint=best", "--episodes=5", "--json"])
    results = np.load(folder / "evaluations.npz")["results"]
    assert json.loads(capsys.readouterr().out)["returns"] == results[results.mean(1).argmax()].tolist()


def test_a_run_from_python_is_evaluated_on_its_pickled_environment(stored, capsys):
    eval_command.main([str(stored("deterministic").folder), "--episodes=3", "--json"])
    assert json.loads(capsys.readouterr().out)["lengths"] == [5, 6, 7]


def test_an_interrupted_run_goes_on_with_its_logs_evaluations_and_curriculum(stored):
    run = stored("interrupted")

    def history():
        evaluations = np.load(run.folder / "evaluations.npz")
        scores = list(zip(evaluations["timesteps"].tolist(), evaluations["results"].tolist(), strict=True))
        return episodes_of(run.folder), scores, metrics_of(run.folder)

    before, summary = history(), summary_of(run.folder)
    curriculum = Raise()
    result, (raised, pay) = run.resume(
        None,
        "topology.inline=true",
        "~callbacks.curriculum",
        look=lambda callback: (curriculum.raised, callback.training_env.get_attr("pay")),
        callbacks=[curriculum],
    )
    assert (summary["status"], result.restarts, raised, pay) == ("interrupted", 1, True, [3, 3])
    for old, new in zip(before, history(), strict=True):
        assert (new[: len(old)], len(new) > len(old) > 0) == (old, True)


def test_a_deterministic_run_goes_on_inside_its_episodes(stored):
    run = stored("deterministic")
    run.resume(Lights, "total_steps=112")
    assert [[row["agent"], row["seed"], row["length"]] for row in episodes_of(run.folder)] == run.facts["episodes"]


def test_recorded_episodes_replay_from_their_seeds_and_their_snapshots(stored):
    episodes = Trajectory.find(stored("interrupted").folder)
    long = [episode for episode in episodes if len(episode) > 5]
    assert {episode.verify() for episode in episodes} == {None}
    assert {episode.verify(5) for episode in long} == {5}
    assert {episode.snapshot(5).agent.state.shape for episode in long} == {(14,)}
    assert any(row.reward == 3 for episode in episodes for row in episode.rows), "none had the curriculum's call"


def test_a_crash_comes_back(stored):
    with pytest.raises(RuntimeError, match="the floor gave way"):
        replay_command.main([str(stored("interrupted").folder / "crashes")])


def test_a_pool_keeps_its_players_and_ratings(stored, monkeypatch):
    pytest.importorskip("openskill"), pytest.importorskip("pettingzoo")
    run, offered = stored("selfplay"), []
    then = json.loads((run.folder / "selfplay/pool.json").read_text())["standings"]["opponents"]

    class Noting(BaseSampleStrategy):
        def sample_opponent(self, opponents):
            offered.append([dict(vars(opponent)) for opponent in opponents])
            return opponents[0]

    monkeypatch.setattr(worlds, "Noting", Noting, raising=False)
    run.resume(None, "total_steps=96", "callbacks.selfplay.args.sample_strategy=tests.released.worlds.Noting")
    keys = "opponent_id", "mu", "sigma", "wins", "draws", "losses"
    assert [[now[key] for key in keys] for now in offered[0]] == [[old[key] for key in keys] for old in then]
    assert len(then) > 1 and all(Path(now["opponent_path"]).exists() for now in offered[0])
