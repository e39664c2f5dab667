"""Self-play runs: what is trained on, what is kept, and what is refused."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from pipeline import ConfigError
from pipeline.callbacks import BaseCallback, EveryNTimesteps, SelfplayAPI, SelfplayCallback
from pipeline.runs.checkpoints import open_checkpoint
from tests.recovery.commands import training
from tests.selfplay.client import call
from tests.selfplay.duels import (
    DUEL,
    SEAT,
    THEIR_LAST,
    always,
    games_of,
    members_of,
    selfplay,
    standings_in,
    train,
    write_changed,
)
from tests.support.running import (
    INLINE,
    OnStep,
    eventually,
    forked_python,
    free_port,
    metrics_of,
    summary_of,
    train_inline,
)

NINE = """
- {id: SelfplayAPI, args: {host: 127.0.0.1, port: 0, sample_strategy: LastOpponent}}
- id: SelfplayCallback
  args: {save_freq: 64, opponent_pool_path: pool, api_address: "http://127.0.0.1:10086/selfplay/", name_prefix: past,
         opponent_template: templates/mine, clear_past_opponents: true, copy_script_file: false, verbose: 1}
- id: ProgressBarCallback
- {id: StopTrainingOnMaxEpisodes, args: {max_episodes: 1000}}
- id: EveryNTimesteps
  args: {n_steps: 64, callbacks: [{id: CheckpointCallback, args: {save_freq: 1, save_path: saved}}]}
- id: EvalCallback
  args:
    eval_freq: 64
    n_eval_episodes: 2
    callbacks_on_new_best: [{id: StopTrainingOnRewardThreshold, args: {reward_threshold: 2}}]
    callbacks_after_eval: [{id: StopTrainingOnNoModelImprovement, args: {max_no_improvement_evals: 9}}]
"""


def saved_standings(run="run"):
    _, state = open_checkpoint(run)[1].progress["callbacks"]["/SelfplayCallback.1"]
    return state


class AtStart(BaseCallback):
    def __init__(self, look):
        self.look = look

    def _on_training_start(self):
        self.seen = self.look()

    def _on_step(self):
        return True


def test_the_callback_alone_fills_a_bounded_pool_and_logs_ratings():
    result = train("total_steps=640", max_opponents=3)
    standings, row = standings_in(), metrics_of(result.run_dir)[-1]
    first, _, last = members_of(standings)
    assert (first, last) == ("opponent_0_steps", f"opponent_{result.steps}_steps")
    assert len(list(Path("run/selfplay/opponents").iterdir())) == len(standings["opponents"]) <= 8
    assert games_of(standings["learner"]) == result.episodes
    assert (row["Selfplay/rating"], row["Selfplay/opponents"]) == (standings["learner"]["mu"], 3)
    rates = next(row for row in metrics_of(result.run_dir) if "Selfplay/win_rate" in row)
    assert sum(rates[f"Selfplay/{kind}_rate"] for kind in ("win", "draw", "loss")) == pytest.approx(1)


@pytest.mark.parametrize("game", ["Duel", "duel_in_turns"])
def test_the_opponents_moves_are_never_trained_on(game):
    """The opponent always names 2, and a learner that cannot learn names anything."""
    pool = SelfplayCallback(save_freq=0, sample_strategy="LastOpponent")

    def invite():
        write_changed(pool.league.opponents[0].opponent_path, "run/selfplay/two", model=always(2))
        pool.league.add_guest("two", "two", "fixed")

    def rows(callback):
        batch = callback.locals["batch"]
        return torch.cat([batch.observations[0], batch.action], -1)[batch.valid]

    watch = OnStep(rows)
    settings = ["env=gym", f"env.factory=tests.selfplay.duels:{game}", "model=lstm", "algo.lr=1e-9", "total_steps=640"]
    train_inline(None, *settings, callbacks=[AtStart(invite), pool, watch], run_dir="run")
    trained = torch.cat(watch.seen[5:])  # the first games began before it was seated
    assert set(trained[:, THEIR_LAST].tolist()) == {-1, 2}
    assert (trained[:, -1] == 2).float().mean() < 0.45
    assert 0.3 < trained[:, SEAT].mean() < 0.7


def test_a_resume_keeps_the_pool_and_the_ratings_even_when_told_to_clear_or_moved():
    train(clear_past_opponents=True)
    before = standings_in()
    shutil.move("run", "moved")
    start = AtStart(lambda: pool.league.standings())
    pool = SelfplayCallback(32, clear_past_opponents=True)
    result = train_inline(None, "env=gym", DUEL, "total_steps=256", callbacks=[pool, start], run_dir="moved")
    assert start.seen == json.loads(json.dumps(before).replace("/run/selfplay/", "/moved/selfplay/"))
    after = standings_in("moved/selfplay")
    assert set(members_of(before)) < set(members_of(after)) and games_of(after["learner"]) == result.episodes


def test_a_new_run_inherits_a_pool_or_clears_it_and_refuses_one_of_another_network():
    train("total_steps=32", run_dir="a", opponent_pool_path="pool", save_freq=0)
    train("total_steps=32", run_dir="b", opponent_pool_path="pool", save_freq=0)
    assert members_of(standings_in("pool")) == ["opponent_0_steps", "opponent_0_steps_2"]
    with pytest.raises(ConfigError, match="cannot play in this run"):
        train("model.hidden=[8]", run_dir="c", opponent_pool_path="pool")
    train("model.hidden=[8]", run_dir="c", opponent_pool_path="pool", save_freq=0, clear_past_opponents=True)
    assert [path.name for path in Path("pool/opponents").iterdir()] == ["0003_opponent_0_steps.safetensors"]


def test_nested_in_an_event_it_saves_at_each_trigger_and_still_counts_every_game():
    pool = SelfplayCallback(1, sample_strategy="tests.selfplay.duels.Oldest")
    result = train_inline(None, "env=gym", DUEL, callbacks=[EveryNTimesteps(100, pool)], run_dir="run")
    assert [games_of(opponent) > 0 for opponent in standings_in()["opponents"]] == [True, False]
    assert games_of(standings_in()["learner"]) == result.episodes


def test_two_jobs_at_once_do_not_clash_and_a_killed_one_goes_on_from_its_checkpoint(tmp_path):
    arguments = {"save_freq": 256, "max_opponents": 3}
    settings = [DUEL, "total_steps=1e9", "callbacks=[selfplay,selfplay_api,checkpoint]", *selfplay(**arguments)]
    settings += ["callbacks.checkpoint.args.save_freq=2048"]
    homes = [tmp_path / name for name in "ab"]
    for home in homes:
        home.mkdir()
    with training(homes[0], *settings) as first, training(homes[1], *settings, "topology.inline=true") as second:
        published = [home / "run/selfplay_api.json" for home in homes]
        eventually(lambda: all(path.exists() for path in published) or (first.poll(), second.poll()) != (None, None))
        addresses = [json.loads(path.read_text())["address"] for path in published]
        for home, address in zip(homes, addresses, strict=True):
            assert Path(call(address, "get_opponent").json()["opponent_path"]).is_relative_to(home)
        second.terminate()
        second.wait()
        run = homes[0] / "run"

        def is_well_past_a_checkpoint():
            newest = call(addresses[0], "get_ratings").json()["opponents"][-1]["joined"]
            return newest > 2048 and newest % 2048 > 700

        assert eventually(is_well_past_a_checkpoint)
    assert summary_of(homes[1] / "run")["status"] == "interrupted" and not (run / "summary.json").exists()

    saved, steps = saved_standings(run), open_checkpoint(run)[1].progress["steps"]
    start = AtStart(lambda: pool.league.standings())
    pool = SelfplayCallback(**arguments)
    result = train_inline(None, "env=gym", DUEL, f"total_steps={steps + 64}", callbacks=[pool, start], run_dir=run)
    assert start.seen["learner"] == saved["learner"] and members_of(start.seen) == members_of(saved)
    after = standings_in(run / "selfplay")
    assert games_of(after["learner"]) == result.episodes and not published[0].exists()
    files = {str(path) for path in run.glob("selfplay/opponents/*") if path.name != "set_aside"}
    assert files == {o["opponent_path"] for o in after["opponents"]}


def test_all_nine_ids_build_from_one_list_and_run():
    Path("mine/callbacks").mkdir(parents=True)
    Path("mine/callbacks/nine.yaml").write_text(NINE)
    settings = ["env=tictactoe", "hydra.searchpath=[file://mine]", "callbacks=[nine]", "total_steps=256"]
    result = train_inline(None, *settings, run_dir="run")
    assert result.status == "finished" and Path("run/evaluations.npz").exists() and any(Path("saved").iterdir())
    standings = standings_in("pool")
    assert standings["sample_strategy"] == "LastOpponent" and members_of(standings)[0] == "past_0_steps"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: [SelfplayAPI()], "serves a SelfplayCallback's pool"),
        (lambda: [SelfplayCallback(), SelfplayCallback()], "takes one SelfplayCallback"),
        (lambda: [SelfplayCallback(sample_strategy="HardOponent")], "Did you mean HardOpponent"),
        (lambda: [SelfplayCallback(sample_strategy="pathlib.Path")], "not a sample strategy"),
        (lambda: [SelfplayCallback(name_prefix="../x")], "name_prefix"),
        (lambda: [SelfplayCallback(max_opponents=1)], "max_opponents"),
        (lambda: [SelfplayCallback(), SelfplayAPI(port=70_000)], "port=70000"),
        (lambda: [SelfplayCallback(), SelfplayAPI(host="")], "host="),
    ],
)
def test_a_mistake_is_refused_before_the_run(build, message):
    with pytest.raises(ConfigError, match=message):
        train_inline(None, "env=gym", DUEL, callbacks=build(), run_dir="run")
    assert not Path("run").exists()


@pytest.mark.parametrize("module", ["openskill", "flask"])
def test_a_missing_extra_gives_the_command(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=r"pip install '.\[selfplay\]'"):
        train(callbacks=[SelfplayAPI()])


def test_two_ranks_play_one_pool():
    launcher = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    settings = ["env=gym", DUEL, "total_steps=1024", "callbacks=[selfplay]", *selfplay(save_freq=64, max_opponents=2)]
    done = forked_python("-m", *launcher, "-m", "pipeline", "train", *INLINE, *settings, "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    standings = standings_in()
    assert games_of(standings["learner"]) == summary_of(Path("run"))["episodes"]
    assert games_of(standings["opponents"][0]) and len(members_of(standings)) == 2


def test_games_in_which_the_learner_stands_in_are_not_credited_to_the_opponent(caplog):
    def spoil():
        (path,) = Path("run/selfplay/opponents").iterdir()
        path.write_bytes(b"damaged")

    played = OnStep(lambda callback: callback.locals["episodes"].opponents)
    train_inline(
        None, "env=gym", DUEL, run_dir="run", callbacks=[SelfplayCallback(save_freq=0), AtStart(spoil), played]
    )
    standings = standings_in()
    assert "Opponent 1 cannot be loaded" in caplog.text
    assert {number for numbers in played.seen for number in numbers} == {0}
    assert [games_of(opponent) for opponent in standings["opponents"]] == [0]
    assert games_of(standings["learner"]) > 10


def test_a_run_whose_callback_has_changed_a_model_setting_keeps_its_opponents_on_a_resume():
    train(callbacks=[OnStep(lambda callback: setattr(callback.agent.config.model, "normalize_returns", False))])
    before = members_of(standings_in())
    assert train("total_steps=200").status == "finished"
    assert members_of(standings_in())[: len(before)] == before


@pytest.mark.parametrize("clear", [False, True])
def test_a_start_from_step_0_sets_the_earlier_opponents_aside_unless_told_to_clear(clear):
    train("total_steps=32")
    before = {path.name for path in Path("run/selfplay/opponents").iterdir()}
    shutil.rmtree("run/checkpoints")
    Path("run/summary.json").unlink()
    train("total_steps=32", clear_past_opponents=clear)
    assert {path.stem for path in Path("run/selfplay/opponents").glob("set_aside/*")} == (set() if clear else before)
    assert len(members_of(standings_in())) == len(before)
