"""Everything that works with one agent per environment, with several."""

import json
from functools import partial
from pathlib import Path

import pytest
from pettingzoo.utils import OrderEnforcingWrapper

import pipeline
from pipeline.callbacks import EpisodeCallbacks, EvalCallback
from pipeline.trajectories import Trajectory
from pipeline.trajectories.crash import Crash
from tests.determinism.runs import Gale, at_round, story, train, train_in_pieces
from tests.games.worlds import Duel, Relay
from tests.support.running import command, episodes_of, train_in_processes, train_inline

GAMES = {"parallel": Relay, "turn-based": lambda: OrderEnforcingWrapper(Duel("aababbbab" * 3, truncates=True))}
each_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)


@pytest.mark.parametrize("preset", ["tictactoe", "connect_four", "mpe"])
def test_a_preset_trains_and_its_episodes_replay(preset):
    result = train_inline(
        None, f"env={preset}", "total_steps=400", "snapshots.interval=3", "model=lstm", "model.lstm=[8]"
    )
    # Their own games end at an illegal move, which costs the mover and pays nobody.
    assert preset == "mpe" or abs(sum(float(row["return"]) for row in episodes_of(result.run_dir))) <= 4
    assert [trajectory.verify(min(4, len(trajectory))) for trajectory in Trajectory.find(result.run_dir)]


@each_game
def test_a_fork_with_the_same_policy_goes_on_as_recorded(game):
    frozen = ["algo.lr=0", "model.normalize_observations=false", "model=lstm", "model.lstm=[8]"]
    result = train_inline(game, *frozen, "snapshots.interval=2", "total_steps=500")
    recorded = max(Trajectory.find(result.run_dir), key=len)
    assert recorded.verify(5) == 4
    fork = recorded.fork("forks", 3, policy=pipeline.load_policy(result.run_dir), sample=True)
    assert fork.compare(recorded) == []


def test_a_fork_takes_actions_by_agent():
    recorded = max(Trajectory.find(train_inline(Relay, "snapshots.interval=2").run_dir), key=len)
    fork = recorded.fork("forks", 3, actions=[{"steady": 1}, {"steady": 2, "late": 3}])
    assert [row.reward for row in fork.rows[4:]] == [41, 52 + 53]
    fork.verify()


def test_episode_callbacks_get_the_users_environment_and_each_turn():
    class Notes(EpisodeCallbacks):
        envs = 1

        def on_episode_end(self, *, env=None, data_dir=None, **kwargs):
            seen = [type(env).__name__, kwargs["step"], sorted(kwargs["action"]), kwargs["observation"]["truncated"]]
            Path("seen.json").write_text(json.dumps(seen))

    train_inline(Relay, callbacks=[Notes()])
    assert json.loads(Path("seen.json").read_text()) == ["Relay", 7, ["late", "steady"], ["steady"]]


def test_evaluation_scores_the_mean_of_the_agents():
    evaluation = EvalCallback(eval_freq=64, n_eval_episodes=2)
    result = train_inline(None, "env.factory=tests.games.worlds:Relay", callbacks=[evaluation])
    done = command("eval", result.run_dir, "--episodes", "2", "--json", "snapshots=every_step")
    scores, least = json.loads(done.stdout), (30 + 280 + 180) / 3
    assert scores["lengths"] == [4, 4]
    assert all(least <= score <= least + 12 for score in [*scores["returns"], evaluation.last_mean_reward])
    assert [trajectory.verify(3) for trajectory in Trajectory.find(result.run_dir)] == [3, 3]


@each_game
def test_a_deterministic_run_ignores_grouping_and_interruptions(game):
    whole = story(train("whole", env=game, callbacks=[Gale()]))
    assert story(train_in_pieces("pieces", env=game, callbacks=lambda: [Gale()])) == whole


@pytest.mark.parametrize("game", [Relay, partial(Duel, "abbab")], ids=GAMES)
def test_a_crashed_game_is_restarted_and_its_crash_comes_back(game):
    faults = [
        at_round(3, Path("crash").touch),
        lambda *_: (Path("run/crashes").exists() and Path("crash").unlink(True)) or True,
    ]
    result = train_in_processes(game, "recovery.max_restarts=9", "total_steps=1500", callbacks=faults, run_dir="run")
    assert (result.status, result.restarts > 0) == ("finished", True)
    Path("crash").touch()
    folder = Crash.locate(result.run_dir)[0]
    with pytest.raises(RuntimeError, match="the baton fell") as again:
        Crash.load(folder).replay()
    assert str(again.value) in (folder / "cause.txt").read_text()
