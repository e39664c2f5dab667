"""EvalCallback, and the callbacks that stop a run by its scores."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError, WorkerError
from pipeline.callbacks import (
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)
from tests.callbacks.subjects import EVERY_UPDATE, Diary, Lever, Votes, evaluations, scoring, slow_lever, train
from tests.support.probes import Counter
from tests.support.running import OnStep, metrics_of, summary_of, train_in_processes
from tests.support.toys import Paid, Telltale, paid_its_index, vectorised

TOYS = "tests.support.toys"


def once(eval_env=None, **arguments):
    return EvalCallback(eval_env, **{"eval_freq": 128, "n_eval_episodes": 1, **arguments})


def leftovers(run_dir="run"):
    return list(Path(run_dir).glob(".scoring*"))


def steps_seen():
    return OnStep(lambda callback: callback.num_time_steps)


class TestScores:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        callback = scoring([1, 3, 4, 6, 5, 5, 0, 0], n_eval_episodes=2)
        return SimpleNamespace(callback=callback, folder=train(callback, run_dir=tmp_path_factory.mktemp("a")).run_dir)

    def test_are_in_the_archive(self, run):
        results = [[1, 3], [4, 6], [5, 5], [0, 0]]
        assert evaluations(run.folder) == {"timesteps": EVERY_UPDATE, "results": results, "ep_lengths": [[1, 1]] * 4}

    def test_are_attributes(self, run):
        assert (run.callback.best_mean_reward, run.callback.last_mean_reward) == (5, 0)

    def test_are_in_the_metrics(self, run):
        row = next(row for row in metrics_of(run.folder) if "Eval/steps" in row)
        assert {name.removeprefix("Eval/"): value for name, value in row.items() if "Eval/" in name} == {
            "steps": 32,
            "episode_reward": 2,
            "episode_reward_std": 1,
            "episode_length": 1,
            "episode_length_std": 0,
        }

    def test_do_not_cut_the_metrics_intervals_short(self, run):
        assert not any("steps_per_second" in row for row in metrics_of(run.folder) if "Eval/steps" in row)

    def test_must_be_strictly_better_to_be_the_best(self, run):
        assert pipeline.load_policy(run.folder, checkpoint="best").weights_version == 2

    def test_are_noted_beside_the_best_model(self, run):
        text = (run.folder / "checkpoints/best_model_info.txt").read_text()
        assert text == "best model at step: 64\nbest model reward: 5.0\n"


class TestASlowEvaluator:
    """Ten evaluations fall due far faster than it can do them, and the last at the last step."""

    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        folder = tmp_path_factory.mktemp("slow")
        after = steps_seen()
        evaluation = once(lambda: slow_lever(folder / "notes"), eval_freq=32, callbacks_after_eval=after)
        callbacks = [evaluation, CheckpointCallback(32)]
        overrides = "total_steps=320", "algo.lr=0.01"
        train_in_processes(lambda: Lever(length=10**9), *overrides, callbacks=callbacks, run_dir=folder)
        return SimpleNamespace(folder=folder, reported_at=after.seen, **evaluations(folder))

    @staticmethod
    def score(run, checkpoint):
        return -float(pipeline.load_policy(run.folder, checkpoint=checkpoint).act(np.zeros(2, np.float32)).action[0])

    def test_is_a_process_that_names_its_role(self, run):
        pid, _, command_line = (run.folder / "notes").read_text().partition(" ")
        assert int(pid) != os.getpid() and "evaluator" in command_line.split("\0")

    def test_is_gone_afterwards(self, run):
        assert not Path("/proc", (run.folder / "notes").read_text().split()[0]).exists()

    def test_works_while_training_goes_on(self, run):
        assert run.reported_at[0] > run.timesteps[0]

    def test_drops_no_evaluation(self, run):
        assert run.timesteps == list(range(32, 321, 32))

    def test_says_once_that_training_waits(self, run):
        assert (run.folder / "train.log").read_text().count("Training is waiting for evaluations") == 1

    def test_scores_the_weights_of_the_step_that_was_due(self, run):
        scores = [self.score(run, steps) for steps in run.timesteps]
        assert len(set(scores)) == 10 and np.ravel(run.results) == pytest.approx(scores)

    def test_keeps_as_best_the_model_that_it_scored(self, run):
        assert self.score(run, "best") == pytest.approx(np.max(run.results))

    def test_leaves_no_copies_of_the_weights(self, run):
        assert not leftovers(run.folder)


class Broken(Paid):
    def step(self, action):
        raise RuntimeError("the test track is flooded")


def test_an_evaluator_that_fails_on_the_last_evaluation_fails_the_run_with_its_traceback():
    def broken():
        env = Paid()
        env.step = lambda action: 1 / 0
        return env

    with pytest.raises(WorkerError, match=r"(?s)evaluator 0 process failed.*Traceback.*ZeroDivisionError"):
        train_in_processes(Paid, callbacks=[once(broken)], run_dir="run")
    assert summary_of(Path("run"))["status"] == "failed"


def test_a_failed_evaluation_leaves_no_copy_of_the_weights():
    with pytest.raises(RuntimeError, match="flooded"):
        train(once(Broken))
    assert not leftovers()


def test_a_signal_names_the_evaluations_that_it_cut_off():
    callbacks = [once(eval_freq=32), OnStep(lambda _: signal.raise_signal(signal.SIGINT))]
    with pytest.raises(KeyboardInterrupt):
        train_in_processes(lambda: Paid(length=10**9), callbacks=callbacks, run_dir="run")
    assert "before the evaluations at these steps were done: 32." in Path("run/train.log").read_text()


def test_without_asynchronous_training_waits_for_each_score():
    evaluation = scoring([1, 2, 3, 4], asynchronous=False, callbacks_after_eval=(after := steps_seen()))
    train_in_processes(lambda: Paid(length=10**9), callbacks=[evaluation])
    assert after.seen == EVERY_UPDATE


def test_evaluation_leaves_training_exactly_as_it_was():
    alone = train([], env=Counter, run_dir="alone")
    evaluated = train(once(eval_freq=1, deterministic=False), env=Counter)
    assert (evaluated.weights_sha256, evaluated.episodes) == (alone.weights_sha256, alone.episodes)


@pytest.mark.parametrize("envs", [1, 7])
def test_eval_freq_counts_total_steps(envs):
    train(once(Paid, eval_freq=64), f"topology.envs_per_actor={envs}")
    assert evaluations()["timesteps"] == [64, 128]


def test_a_nested_eval_freq_counts_triggers():
    train(EveryNTimesteps(32, once(Paid, eval_freq=3)))
    assert evaluations()["timesteps"] == [96]


def test_an_eval_freq_of_zero_never_evaluates():
    train(once(Broken, eval_freq=0))
    assert not Path("run/evaluations.npz").exists()


def test_episodes_have_the_seeds_from_zero():
    train(once(Telltale, n_eval_episodes=3), env=Telltale)
    assert [score // 1000 for score in evaluations()["results"][0]] == [0, 1, 2]


@pytest.mark.parametrize(("deterministic", "different_scores"), [(True, 1), (False, 3)])
def test_actions_are_sampled_only_on_request(deterministic, different_scores):
    train(once(n_eval_episodes=3, deterministic=deterministic, eval_freq=1), env=Lever)
    assert len(set(evaluations()["results"][0])) == different_scores


def test_successes_are_kept_where_the_final_info_has_them():
    result = train(once(lambda: Paid(info={"is_success": True})))
    rates = [row["Eval/success_rate"] for row in metrics_of(result.run_dir) if "Eval/steps" in row]
    assert (evaluations()["successes"], rates) == ([[True]], [1.0])


def test_two_evaluations_write_where_they_are_told():
    train([once(Paid, log_path=name, best_model_save_path=name) for name in "ab"])
    files = ["best_model.safetensors", "best_model_info.txt", "evaluations.npz"]
    assert [sorted(path.name for path in Path(name).iterdir()) for name in "ab"] == [files, files]


def test_two_evaluations_may_not_share_their_files():
    with pytest.raises(ConfigError, match="Give each its own log_path"):
        train([once(), once()])


gym.register("CallbacksPaid-v0", f"{TOYS}:Paid")
DOUBLING = [{"_target_": f"{TOYS}.Affine", "times": 2}]
# The training environment pays 2 for each of 3 steps, and a wrapper adds 1 to each. Paid's own are 1 and 5.
TRAINING = [
    f"env.factory={TOYS}:Paid",
    "+env.kwargs={pay:2,length:3}",
    f"env.wrappers=[{{_target_:{TOYS}.Affine,plus:1}}]",
]
EVAL_ENVS = {
    "the training environment": (None, 9),
    "an id": ("CallbacksPaid-v0", 10),
    "OpenRL's mapping": ({"id": "CallbacksPaid-v0", "env_num": 2}, 10),
    "a DictConfig": (OmegaConf.create({"id": "CallbacksPaid-v0", "kwargs": {"length": 4}}), 8),
    "other kwargs": ({"kwargs": {"pay": 10}}, 33),
    "other wrappers": ({"wrappers": DOUBLING}, 12),
    "no wrappers": ({"wrappers": []}, 6),
    "a factory's name": ({"factory": f"{TOYS}:Paid"}, 10),
    "a function": (lambda: Paid(pay=3), 20),
    "a function of the next free index": (paid_its_index, 25),
    "a function of vector environments": (vectorised(Paid, "NextStep"), 10),
    "an instance": (Paid(pay=7), 35),
}


@pytest.mark.parametrize("form", EVAL_ENVS)
def test_eval_env_may_be(form):
    eval_env, score = EVAL_ENVS[form]
    train(once(eval_env), *TRAINING, env=None)
    assert evaluations()["results"] == [[score]]


@pytest.mark.parametrize(
    ("eval_env", "message"),
    [(5, "eval_env=5 is not allowed"), ({"kwarg": {}}, "In eval_env: .*kwargs"), ("CartPol-v1", "In eval_env")],
)
def test_a_wrong_eval_env_is_refused(eval_env, message):
    with pytest.raises(ConfigError, match=message):
        train(once(eval_env))


def test_other_spaces_are_refused_without_waiting_for_an_evaluation():
    with pytest.raises(ConfigError, match="eval_env, CartPole-v1, has the spaces"):
        train(once("CartPole-v1", eval_freq=10**9))


def test_children_run_on_a_new_best_or_after_each_evaluation():
    best, after = steps_seen(), steps_seen()
    train(scoring([1, 1, 2, 0], callbacks_on_new_best=best, callbacks_after_eval=[after]))
    assert (best.seen, after.seen) == ([32, 96], EVERY_UPDATE)


def test_a_stop_on_a_new_best_skips_the_other_children():
    train(scoring([1, 2], callbacks_on_new_best=Votes(2), callbacks_after_eval=(after := Diary())))
    assert after.n_calls == 1


def test_the_threshold_is_met_by_an_equal_score():
    result = train(scoring([1, 2, 3, 4], callbacks_on_new_best=StopTrainingOnRewardThreshold(3)))
    assert (result.steps, result.reason) == (96, "StopTrainingOnRewardThreshold asked to stop")


@pytest.mark.parametrize(
    ("scores", "allowed", "min_evals", "evaluated"),
    [([1] * 8, 2, 0, 4), ([1] * 8, 0, 0, 2), ([1] * 8, 1, 4, 6), ([1, 1, 2, 0, 0, 9, 9, 9], 1, 0, 5)],
)
def test_a_plateau_must_exceed_the_limit(scores, allowed, min_evals, evaluated):
    stopper = StopTrainingOnNoModelImprovement(allowed, min_evals)
    assert train(scoring(scores, callbacks_after_eval=stopper), "total_steps=256").steps == 32 * evaluated


def test_and_waits_for_both_stoppers():
    stoppers = [StopTrainingOnRewardThreshold(3), StopTrainingOnNoModelImprovement(0)]
    assert train(scoring([1, 1, 3, 4], callbacks_after_eval=stoppers, stop_logic="AND")).steps == 96


def test_a_stopper_beside_an_evaluation_joins_it():
    assert train([StopTrainingOnRewardThreshold(2), scoring([1, 2, 3, 4])]).steps == 64


def test_a_stopper_joins_for_one_run_only():
    evaluation = scoring([1, 2, 3, 4])
    train([evaluation, StopTrainingOnRewardThreshold(2)], run_dir="first")
    assert train(evaluation).status == "finished"


def test_a_stopper_needs_an_evaluation():
    with pytest.raises(ConfigError, match="needs an EvalCallback"):
        train(StopTrainingOnRewardThreshold(1))


def test_an_episode_that_never_ends_is_cut_off_at_a_limit_that_the_warning_names(caplog):
    train([], "callbacks=[eval]", "callbacks.eval.args={eval_freq:32,n_eval_episodes:1,max_steps:7}", "total_steps=32")
    assert evaluations()["ep_lengths"] == [[7]]
    assert "callbacks.eval.args.max_steps" in caplog.text
