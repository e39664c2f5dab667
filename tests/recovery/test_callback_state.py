"""Callbacks go on after a resume as if there had been none. Each start builds them anew, as a new process would."""

from pathlib import Path

import pytest

from pipeline.callbacks import CallbackList, CheckpointCallback, EveryNTimesteps, StopTrainingOnNoModelImprovement
from tests.callbacks.subjects import UPDATE, Votes, evaluations, saved_steps, scoring, train
from tests.recovery.subjects import Tally


def train_in_two(make, first, second):
    """For so many gradient steps in all. Gives the second start's callback and result."""
    train(make(), f"total_steps={first * UPDATE}")
    callback = make()
    return callback, train(callback, f"total_steps={second * UPDATE}")


def test_a_callbacks_own_state_is_restored_between_its_init_and_the_start():
    tally, _ = train_in_two(Tally, 2, 4)
    assert (tally.hooks, tally.seen, tally.n_calls) == (["init", "restore", "start"], [32, 64, 96, 128], 4)


def test_a_callback_that_is_new_starts_afresh_and_the_others_keep_their_state():
    train(Tally(), "total_steps=64")
    votes, tally = Votes(), Tally()
    train([votes, tally], "total_steps=128")
    assert (votes.n_calls, tally.seen) == (2, [32, 64, 96, 128])


def test_a_nested_callback_and_its_trigger_keep_their_beat():
    tallies = []

    def make():
        tallies.append(Tally())
        return EveryNTimesteps(3 * UPDATE, tallies[-1])

    train_in_two(make, 4, 9)
    assert tallies[-1].seen == [96, 192, 288]


def test_checkpoints_keep_their_beat():
    train_in_two(lambda: CheckpointCallback(3 * UPDATE, name_prefix="own"), 4, 7)
    assert saved_steps("run/checkpoints", "own") == [96, 192]


@pytest.mark.parametrize("final_save_was_lost", [False, True])
def test_keep_last_counts_the_files_from_before(final_save_was_lost):
    train(CheckpointCallback(UPDATE, name_prefix="own", keep_last=3), "total_steps=128")
    if final_save_was_lost:
        for name in ("checkpoints/rl_model_128_steps.safetensors", "summary.json"):
            Path("run", name).unlink()
    train(CheckpointCallback(UPDATE, name_prefix="own", keep_last=3), "total_steps=256")
    assert saved_steps("run/checkpoints", "own") == [192, 224, 256]


def test_a_vote_from_before_counts_towards_and():
    _, result = train_in_two(lambda: CallbackList([Votes(1), Votes(4)], "AND"), 2, 8)
    assert (result.status, result.steps) == ("stopped", 4 * UPDATE)


class TestEvaluations:
    """They score 5, 1 and 1. After the resume each scores 2, and the second of those ends the patience."""

    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        def start(scores, updates):
            plateau = StopTrainingOnNoModelImprovement(max_no_improvement_evals=3)
            evaluation = scoring(scores, asynchronous=False, callbacks_after_eval=plateau)
            return evaluation, train(evaluation, f"total_steps={updates * UPDATE}", run_dir=folder)

        folder = tmp_path_factory.mktemp("run")
        start([5, 1, 1], 3)
        best = (folder / "checkpoints/best_model.safetensors").read_bytes()
        return *start([2] * 10, 10), best

    def test_the_best_score_goes_on(self, run):
        evaluation, result, best = run
        assert evaluation.best_mean_reward == 5
        assert (result.run_dir / "checkpoints/best_model.safetensors").read_bytes() == best

    def test_their_file_goes_on(self, run):
        saved = evaluations(run[1].run_dir)
        assert (saved["timesteps"], saved["results"]) == ([32, 64, 96, 128, 160], [[5], [1], [1], [2], [2]])

    def test_the_plateau_goes_on(self, run):
        assert (run[1].status, run[1].steps) == ("stopped", 5 * UPDATE)
