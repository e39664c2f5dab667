"""The same command on the same folder goes on where the run stopped."""

import logging
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import pipeline
from pipeline import ConfigError
from pipeline.cli import eval as eval_command
from tests.callbacks.subjects import AtStart, Levelled, Votes, saved_steps
from tests.support.running import (
    INLINE,
    ROOT,
    OnStep,
    command,
    contents_of,
    episodes_of,
    metrics_of,
    summary_of,
    train_inline,
)

HALF, WHOLE = 256, 512
SETTINGS = "env=cartpole", "callbacks=[]", "model=lstm", "model.hidden=[8]", "model.lstm=[8]"


def train(*overrides, run_dir="run", callbacks=()):
    """The schedule has its own length, so that a budget only says where to stop."""
    schedule = f"algo.schedule_steps={WHOLE}", "algo.lr=0.01", "algo.lr_final_scale=0"
    return train_inline(None, *SETTINGS, *schedule, *overrides, callbacks=callbacks, run_dir=run_dir)


def saved(run_dir, steps):
    return load_file(Path(run_dir, "checkpoints", f"rl_model_{steps}_steps.safetensors"))


def same_tensors(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    return train(f"total_steps={HALF}", run_dir=tmp_path_factory.mktemp("half"))


@pytest.fixture
def run_dir(half):
    return shutil.copytree(half.run_dir, Path("run").absolute())


@pytest.fixture(scope="module")
def resumed(half, tmp_path_factory):
    folder = tmp_path_factory.mktemp("resumed")
    run_dir = shutil.copytree(half.run_dir, folder / "run")

    def look(callback):
        agent = callback.agent
        return agent.num_time_steps, agent.num_episodes, load_file(agent.save(folder / "at_start.safetensors"))

    start = AtStart(look)
    result = train(f"total_steps={WHOLE}", run_dir=run_dir, callbacks=[start])
    return SimpleNamespace(result=result, run_dir=run_dir, counters=start.seen[:2], tensors=start.seen[2])


def test_it_says_what_it_resumes_from(half, resumed):
    (line,) = [line for line in (resumed.run_dir / "train.log").read_text().splitlines() if "Resuming from" in line]
    assert f" {half.steps:,} steps" in line


def test_the_counters_go_on(half, resumed):
    assert resumed.counters == (half.steps, half.episodes)


@pytest.mark.parametrize("part", ["model/", "optimizer/"])
def test_weights_normalisers_and_the_optimiser_go_on(half, resumed, part):
    ours, theirs = (
        {name: tensor for name, tensor in tensors.items() if name.startswith(part)}
        for tensors in (resumed.tensors, saved(half.run_dir, half.steps))
    )
    assert ours
    assert same_tensors(ours, theirs)


def test_the_schedule_goes_on(half, resumed):
    rates = [row["lr"] for row in metrics_of(resumed.run_dir) if row["steps"] > half.steps and "lr" in row]
    assert 0 < rates[0] <= 0.01 * (1 - half.steps / WHOLE)


def test_the_budget_is_over_all_starts(resumed):
    assert (resumed.result.status, WHOLE <= resumed.result.steps < WHOLE + 32) == ("finished", True)


def test_seconds_are_over_all_starts_and_the_speed_is_this_starts(half, resumed):
    result = resumed.result
    assert result.steps_per_second == pytest.approx((result.steps - half.steps) / (result.seconds - half.seconds), 0.3)


def test_the_mean_return_takes_in_the_episodes_from_before(resumed):
    returns = [float(row["return"]) for row in episodes_of(resumed.run_dir)]
    assert (resumed.result.episodes, resumed.result.mean_return) == (
        len(returns),
        pytest.approx(sum(returns) / len(returns)),
    )


@pytest.mark.parametrize("read", [episodes_of, metrics_of])
def test_the_logs_keep_their_rows_and_get_only_later_ones(half, resumed, read):
    before, after = read(half.run_dir), read(resumed.run_dir)
    assert after[: len(before)] == before
    assert min(int(row["steps"]) for row in after[len(before) :]) > half.steps


def test_the_saved_configuration_has_the_new_budget(resumed):
    assert f"total_steps: {WHOLE}\n" in (resumed.run_dir / "config.yaml").read_text()


def test_rows_after_the_checkpoint_go_even_if_the_last_is_half_written(run_dir):
    lost = train(f"total_steps={2 * WHOLE}")
    (run_dir / f"checkpoints/rl_model_{lost.steps}_steps.safetensors").unlink()
    for name in ("episodes.csv", "metrics.jsonl"):
        os.truncate(run_dir / name, (run_dir / name).stat().st_size - 9)
    result = train(f"total_steps={WHOLE}")
    assert len(episodes_of(run_dir)) == result.episodes
    assert max(row["steps"] for row in metrics_of(run_dir)) == result.steps


def test_the_episodes_after_a_resume_have_new_seeds():
    overrides = "env=gym", "env.factory=tests.support.toys:Telltale", "callbacks=[]"
    for steps in (128, 256):
        train_inline(None, *overrides, f"total_steps={steps}", run_dir="run")
    seeds = [int(float(row["return"])) // 1000 for row in episodes_of(Path("run")) if row["agent"] == "0"]
    assert len(set(seeds)) == len(seeds)


def test_a_curriculums_calls_are_made_again():
    def teach(callback):
        callback.training_env.set_attr("pay", 2.0)
        callback.training_env.env_method("raise_pay", 7.0, indices=[1])

    train_inline(Levelled, "callbacks=[]", callbacks=[AtStart(teach)], run_dir="run")
    pays = OnStep(lambda callback: callback.training_env.get_attr("pay"))
    train_inline(Levelled, "callbacks=[]", "total_steps=256", callbacks=[pays], run_dir="run")
    assert pays.seen[0] == [2, 7, 2, 2]


@pytest.mark.parametrize("budget", [HALF, HALF // 2])
def test_a_finished_run_is_left_as_it_is(half, run_dir, budget):
    result = train(f"total_steps={budget}")
    assert contents_of(run_dir) == contents_of(half.run_dir)
    assert vars(result) == vars(half) | {"run_dir": run_dir}


def test_a_run_that_met_its_target_goes_on_only_for_a_higher_one():
    def train_to(target):
        return train_inline(Levelled, "total_steps=1024", f"target_return={target}", run_dir="run")

    first = train_to(-1)
    assert (first.status, train_to(-1).steps) == ("stopped", first.steps)
    assert train_to(1).steps >= 1024


def test_max_seconds_is_over_all_starts(half, run_dir):
    assert train("total_steps=null", f"max_seconds={half.seconds / 2}").steps == half.steps


def test_a_run_that_a_callback_stopped_is_left_as_it_is():
    train(f"total_steps={WHOLE}", callbacks=[Votes(2)])
    before = contents_of(Path("run"))
    assert train(f"total_steps={WHOLE}", callbacks=[Votes(2)]).status == "stopped"
    assert contents_of(Path("run")) == before


@pytest.mark.parametrize(
    "changes",
    [["seed=1"], ["deterministic=true"], ["model.hidden=[9]", "algo.gamma=0.5"], ["env.id=Acrobot-v1"]],
    ids=" ".join,
)
def test_a_change_that_is_not_allowed_is_refused_by_name_and_changes_nothing(half, run_dir, changes):
    with pytest.raises(ConfigError) as refusal:
        train(f"total_steps={WHOLE}", *changes)
    assert [change for change in changes if change.partition("=")[0] not in str(refusal.value)] == []
    assert contents_of(run_dir) == contents_of(half.run_dir)


def test_a_new_keyword_of_the_environment_is_refused_by_name(run_dir):
    with pytest.raises(ConfigError, match=r"env\.kwargs"):
        train(f"total_steps={WHOLE}", "+env.kwargs.sutton_barto_reward=true")


def test_budgets_topology_device_recovery_callbacks_and_snapshots_may_change(half, run_dir):
    budgets = f"total_steps={WHOLE}", "max_seconds=1000", "target_return=1000"
    others = "topology.actors=2", "topology.envs_per_actor=3", "device=auto", "recovery.max_restarts=3"
    start = AtStart(lambda callback: callback.num_time_steps)
    result = train(*budgets, *others, "callbacks=[checkpoint]", "snapshots=every_100", callbacks=[start])
    assert (start.seen, result.steps >= WHOLE) == (half.steps, True)


def test_init_from_is_not_applied_again(half):
    first = train(f"total_steps={HALF}", f"init_from={half.run_dir}")
    start = AtStart(lambda callback: load_file(callback.agent.save("at_start.safetensors")))
    train(f"total_steps={WHOLE}", f"init_from={half.run_dir}", callbacks=[start])
    name = next(name for name in start.seen if name.startswith("model/") and name.endswith("weight"))
    assert torch.equal(start.seen[name], saved("run", first.steps)[name])


def test_the_command_resumes_though_the_clock_is_in_a_value_and_then_has_nothing_to_do():
    env = "env=gym", "env.factory=tests.recovery.subjects:stamped", "+env.kwargs.stamp=${now:%M%S%f}"

    def give(steps):
        done = command("train", *INLINE, *env, "callbacks=[]", "hydra.run.dir=run", f"total_steps={steps}")
        assert done.returncode == 0, done.stderr
        return done.stdout

    train_inline(None, *env, "callbacks=[]", "total_steps=64", run_dir="run")
    assert "Resuming from" in give(128)
    before = contents_of(Path("run"))
    give(128)
    assert contents_of(Path("run")) == before


def test_a_job_says_how_many_cpus_it_is_sized_for(caplog):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with caplog.at_level(logging.INFO):
            train()
    finally:
        os.sched_setaffinity(0, allowed)
    assert "sized for 1 CPU(s)" in caplog.text


class TestARunOfTheFirstRelease:
    STEPS = 434
    SETTINGS = (
        *["env=cartpole", "model=lstm", "model.hidden=[4]", "model.lstm=[4]", "algo.rollout=8", "algo.batch_size=64"],
        *["topology.inline=true", "topology.envs_per_actor=4", "device=cpu", "callbacks=[]"],
    )

    @pytest.fixture
    def old(self):
        return shutil.copytree(ROOT / "tests/runs/released/checkpoint_v1", Path("old").absolute())

    @pytest.mark.parametrize("checkpoint", ["last", "best"])
    def test_loads(self, old, checkpoint):
        assert pipeline.load_policy(old, checkpoint=checkpoint).act([0.0] * 4).action in (0, 1)

    def test_is_evaluated(self, old, capsys):
        eval_command.main([str(old), "--episodes", "2"])
        assert "over 2 episode(s)" in capsys.readouterr().out

    def test_is_finished(self, old):
        before = contents_of(old)
        assert pipeline.train(None, [*self.SETTINGS, "total_steps=400"], run_dir=old).steps == self.STEPS
        assert contents_of(old) == before

    def test_resumes(self, old):
        before, start = episodes_of(old), AtStart(lambda callback: callback.num_time_steps)
        result = pipeline.train(None, [*self.SETTINGS, "total_steps=800"], [start], run_dir=old)
        assert (start.seen, saved_steps(old / "checkpoints", "rl_model")) == (self.STEPS, [self.STEPS, result.steps])
        assert (episodes_of(old)[: len(before)], len(episodes_of(old))) == (before, summary_of(old)["episodes"])
