"""What a training callback is called with, and when; and how lists count votes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import pipeline
from pipeline import ConfigError
from pipeline.callbacks import BaseCallback, CallbackList, EveryNTimesteps
from tests.callbacks.subjects import EVERY_UPDATE, AtStart, Clumsy, Diary, Votes, train
from tests.support.running import INLINE, OnStep, command, episodes_of, metrics_of, summary_of
from tests.support.toys import Paid


def hooks_of(diary, *overrides):
    train(diary, *overrides)
    return " ".join(diary.hooks)


def test_hooks_come_in_order():
    assert hooks_of(Diary(), "total_steps=64") == "init start ( step ) ( step ) end"


def test_each_gradient_step_of_a_round_is_a_call():
    assert hooks_of(Diary(), "algo.minibatches=2") == "init start ( step step ) ( step step ) end"


def test_a_stop_skips_the_end_of_its_rollout():
    assert hooks_of(Diary(stop_at=2)) == "init start ( step ) ( step end"


def test_the_child_of_an_event_gets_no_rollout_hooks():
    train(EveryNTimesteps(64, diary := Diary()))
    assert diary.hooks == ["init", "start", "step", "step", "end"]


def test_calls_and_steps_are_counted():
    train(counts := OnStep(lambda callback: (callback.n_calls, callback.num_time_steps)))
    assert counts.seen == list(enumerate(EVERY_UPDATE, start=1))


def test_a_second_run_counts_from_the_start():
    counts = OnStep(lambda callback: callback.n_calls)
    for run_dir in "ab":
        train(counts, "total_steps=64", run_dir=run_dir)
    assert counts.seen == [1, 2, 1, 2]


def test_the_attributes_are_there_at_the_start():
    def look(c):
        return c.training_env.parallel_env_num, c.agent.run_dir, c.n_calls, c.parent, dict(c.locals), c.globals

    result = train(start := AtStart(look))
    assert start.seen == (4, result.run_dir, 0, None, {"total_time_steps": 128}, {})


def test_a_child_that_was_never_triggered_knows_the_steps():
    train(EveryNTimesteps(1000, child := Diary()))
    assert child.num_time_steps == 128


def test_the_parent_is_the_event_even_through_lists():
    event = EveryNTimesteps(1, CallbackList([CallbackList([child := Diary()])]))
    assert child.parent is event


def test_locals_hold_the_batch_and_not_infos():
    train(seen := OnStep(lambda callback: (set(callback.locals), callback.locals["batch"].reward.shape)))
    assert seen.seen[0] == ({"total_time_steps", "batch", "episodes", "losses", "role"}, (8, 4))


def test_locals_hold_each_ended_episode_once():
    agents = OnStep(lambda callback: callback.locals["episodes"].agents)
    result = train(agents, "algo.epochs=2", env=Paid)
    in_the_table = [int(row["agent"]) for row in episodes_of(result.run_dir)]
    assert [agent for ended in agents.seen for agent in ended] == in_the_table != []


def test_the_agent_saves_a_checkpoint_that_loads():
    train(OnStep(lambda callback: callback.agent.save(f"mine/{callback.n_calls}.safetensors")))
    assert pipeline.load_policy("mine/3.safetensors").weights_version == 3


def test_recorded_figures_reach_the_metrics_but_cannot_replace_the_totals():
    def record(callback):
        callback.logger.record("mine/calls", callback.n_calls)
        callback.logger.log_info({"mine/half": 0.5, "steps": -1, "mine/nan": float("nan")})

    rows = metrics_of(train(OnStep(record)).run_dir)
    latest = {name: value for row in rows for name, value in row.items() if name.startswith(("mine/", "steps"))}
    del latest["steps_per_second"]
    assert latest == {"mine/calls": 4, "mine/half": 0.5, "steps": 128}


def test_a_function_of_locals_and_globals_can_stop_the_run():
    assert train(lambda locals_, globals_: "batch" not in locals_).steps == 32


def test_a_hook_that_returns_nothing_does_not_stop_the_run():
    assert train(lambda locals_, globals_: None).status == "finished"


def test_or_stops_at_the_first_vote():
    assert train([Votes(3), Votes(2)]).steps == 64


def test_members_after_a_vote_are_still_called():
    train([Votes(2), last := Diary()])
    assert last.n_calls == 2


def test_and_latches_votes():
    assert train(CallbackList([Votes(1), Votes(3)], "AND")).steps == 96


def test_and_needs_every_vote():
    assert train(CallbackList([Votes(1, 2, 3), Votes()], "AND")).status == "finished"


def test_and_tells_equal_members_apart():
    @dataclass
    class Equal(BaseCallback):
        def _on_step(self):
            return self is not first

    first = Equal()
    assert train(CallbackList([first, Equal()], "AND")).status == "finished"


def test_an_empty_and_never_stops():
    assert train([CallbackList([], "AND"), EveryNTimesteps(1, [], "AND")]).status == "finished"


def test_a_second_run_forgets_the_votes():
    both = CallbackList([Votes(1), Votes(3)], "AND")
    assert [train(both, run_dir=run_dir).steps for run_dir in "ab"] == [96, 96]


def test_the_reason_names_the_nested_callback_that_stopped_the_run():
    result = train(EveryNTimesteps(1, [Diary(), CallbackList([Votes(1)])]))
    assert (result.status, result.reason) == ("stopped", "Votes asked to stop")


def test_the_others_get_their_last_hook_when_one_raises():
    with pytest.raises(RuntimeError, match="dropped the ball"):
        train([Clumsy(), diary := Diary()])
    assert diary.hooks[-1] == "end"


@pytest.mark.parametrize("hook", ["_init_callback", "_on_training_start", "_on_metrics", "_on_training_end"])
def test_any_hook_that_raises_fails_the_run_after_a_checkpoint(hook):
    with pytest.raises(ZeroDivisionError):
        train(type("Faulty", (Diary,), {hook: lambda *_: 1 / 0})())
    assert (summary_of(Path("run"))["status"], len(list(Path("run/checkpoints").iterdir()))) == ("failed", 1)


class TestACommandWhoseCallbackRaises:
    @pytest.fixture(scope="class")
    @staticmethod
    def ending(tmp_path_factory):
        folder, clumsy = tmp_path_factory.mktemp("run"), "+callbacks.mine={id:tests.callbacks.subjects.Clumsy}"
        overrides = [*INLINE, "env.factory=tests.callbacks.subjects:endless", clumsy, f"hydra.run.dir={folder}"]
        return command("train", *overrides, cwd=folder), folder

    def test_exits_with_an_error(self, ending):
        assert ending[0].returncode == 1

    def test_prints_the_callbacks_own_line(self, ending):
        assert 'in _on_step\n    raise RuntimeError("dropped the ball")' in ending[0].stderr

    def test_leaves_the_latest_weights(self, ending):
        assert pipeline.load_policy(ending[1]).weights_version == 2

    def test_says_why_it_failed(self, ending):
        summary = summary_of(ending[1])
        assert (summary["status"], summary["reason"]) == ("failed", "RuntimeError: dropped the ball")


def test_the_parts_of_the_locals_are_keys_as_well_as_attributes():
    def compare(callback):
        episodes = callback.locals["episodes"]
        batch = callback.locals["batch"]
        return episodes["returns"] is episodes.returns and batch["reward"] is batch.reward

    looks = OnStep(compare)
    train(looks, "total_steps=32")
    assert looks.seen == [True]


def test_a_recorded_array_is_logged_if_it_holds_one_number_and_is_otherwise_refused_by_name():
    def record(callback):
        callback.agent.record({"one": np.array([[2.0]]), "loss": torch.ones(1, requires_grad=True)}, now=True)
        callback.logger.record("several", np.arange(3))

    with pytest.raises(ConfigError, match=r"'several' is a ndarray of shape \(3,\)"):
        train(OnStep(record))
    assert [(row["one"], row["loss"]) for row in metrics_of("run") if "one" in row] == [(2, 1)]
