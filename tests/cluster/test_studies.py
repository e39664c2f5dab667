"""Optuna studies that are resumed, requeued or given a mistake. The jobs only return a score."""

import sys
from pathlib import Path

import pytest

from pipeline import ConfigError
from tests.cluster.scored import sweep

optuna = pytest.importorskip("optuna")

STORAGE = "sqlite:///study.db"
STORED = [f"hydra.sweeper.storage={STORAGE}", "hydra.sweeper.study_name=mine"]
RATES = "algo.lr=interval(0.1,0.9)"


def study(*arguments, trials=1, stop_at=None, score=1.0):
    """Run a study, and return the rate of each job. Job number `stop_at` exits, as at a time limit."""
    rates = []

    def job(settings):
        rates.append(settings.algo.lr)
        if len(rates) == stop_at:
            sys.exit(138)
        return score

    try:
        sweep(job, "hydra/sweeper=optuna", f"hydra.sweeper.n_trials={trials}", *arguments)
    except SystemExit:
        assert len(rates) == stop_at
    return rates


def states():
    return [trial.state.name for trial in optuna.load_study("mine", STORAGE).trials]


def test_a_stored_study_refuses_another_task_by_name_and_takes_the_same_one_however_it_is_spelt():
    study(*STORED, RATES)
    with pytest.raises(ConfigError, match=r"(?s)algo: .* impala.*env: not given then, acrobot.*study_name"):
        study(*STORED, RATES, "env=acrobot", "algo=impala")
    study(*STORED, RATES, "env=cartpole", "topology.actors=1", "algo.epochs=choice(1,2)")
    assert states() == ["COMPLETE"] * 2


def test_a_stored_study_refuses_an_environment_that_was_changed_in_its_file():
    preset = Path("my/env/mine.yaml")
    preset.parent.mkdir(parents=True)
    preset.write_text("id: CartPole-v1")
    study(*STORED, RATES, "env=mine", "--config-dir", "my")
    preset.write_text("id: Acrobot-v1")
    with pytest.raises(ConfigError, match=r'env\.id: "CartPole-v1" then, "Acrobot-v1" now'):
        study(*STORED, RATES, "env=mine", "--config-dir", "my")


def test_a_seeded_sampler_proposes_new_trials_when_its_study_is_resumed():
    seeded = [RATES, "hydra.sweeper.sampler.seed=0"]
    first = study(*STORED, *seeded)
    assert study(*STORED, *seeded) != first
    assert study(*seeded) == first


@pytest.mark.parametrize("storage", [STORED, []], ids=["in a database", "with no storage named"])
def test_a_requeue_finishes_the_trials_that_are_left_beginning_with_the_interrupted_one(storage, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    arguments = [*storage, RATES, "hydra.sweeper.n_jobs=1"]
    before = study(*arguments, trials=3, stop_at=2)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    after = study(*arguments, trials=3)
    assert len(after) == 2
    assert after[0] == before[1]
    assert study(*arguments, trials=3) == []
    if storage:
        monkeypatch.setenv("SLURM_JOB_ID", "8")
        study(*arguments)
        assert states() == ["COMPLETE"] * 4


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (STORED, "No trial of the study has a score.*total_steps"),
        (["hydra/sweeper/sampler=grid", "algo.lr=choice(0.1)"], "No trial of the study has a score.*total_steps"),
        (["hydra.sweeper.max_failure_rate=0"], "No episode ended.*total_steps"),
        (["hydra.sweeper.storage=sqlite:///missing/study.db"], "missing/study.db.*folder exists"),
        (["hydra.sweeper.storage=study.db"], "sqlite:///study.db"),
    ],
)
def test_a_study_that_cannot_have_a_result_ends_in_one_line_with_the_cure(arguments, cure):
    with pytest.raises(ConfigError, match=cure) as refusal:
        study(RATES, *arguments, score=None)
    assert "\n" not in str(refusal.value)


def test_a_widened_choice_is_refused_with_the_cure_and_adds_no_trial():
    study(*STORED, "algo.epochs=choice(1,2)")
    with pytest.raises(ConfigError, match=r"algo\.epochs as choice\(1,2\).*study_name"):
        study(*STORED, "algo.epochs=choice(1,2,4)")
    assert states() == ["COMPLETE"]
