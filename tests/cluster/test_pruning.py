"""An Optuna study that stops its poor trials early."""

from pathlib import Path

import pytest

from pipeline import ConfigError
from pipeline.cli.train import train_job
from tests.cluster.scored import sweep
from tests.support.running import INLINE, summary_of

optuna = pytest.importorskip("optuna")

STORAGE = "sqlite:///study.db"
STUDY = ["hydra/sweeper=optuna", f"hydra.sweeper.storage={STORAGE}", "hydra.sweeper.study_name=mine"]
PAID = [*INLINE, "total_steps=256", "env=gym", "env.factory=tests.support.toys:Paid"]


def trials(pruner, pay, *arguments):
    """Add trials whose episodes all return five times `pay`, and return the study's."""
    chosen = [f"hydra.sweeper.pruner={pruner}", "hydra.sweeper.prune_interval=64", "hydra.sweeper.n_trials=1"]
    sweep(train_job, *STUDY, *chosen, *PAID, f"+env.kwargs.pay=int(interval({pay},{pay}))", *arguments)
    return optuna.load_study("mine", STORAGE).trials


def test_a_trial_below_the_median_is_stopped_in_another_process_and_stays_pruned_when_it_is_proposed_again():
    pytest.importorskip("submitit")
    median = "{_target_: optuna.pruners.MedianPruner, n_startup_trials: 1}"
    trials(median, 3)
    trials(median, 1, "hydra/launcher=submitit_local", "hydra.sweeper.n_jobs=1")
    good, poor, again = trials(median, 1)
    assert [trial.state.name for trial in (good, poor, again)] == ["COMPLETE", "PRUNED", "PRUNED"]
    assert good.intermediate_values == {64: 15, 128: 15, 192: 15}
    assert poor.intermediate_values == again.intermediate_values == {64: 5}
    assert summary_of(Path("sweep/env.kwargs.pay=1,seed=0"))["steps"] < 128


def test_successive_halving_remembers_the_rungs_of_earlier_trials():
    for pay in (3, 4):
        trials("halving", pay)
    assert [trial.state.name for trial in trials("halving", 1)] == ["COMPLETE", "COMPLETE", "PRUNED"]


def test_a_study_in_which_all_is_pruned_and_an_unknown_pruner_get_their_cures():
    with pytest.raises(ConfigError, match=r"milder hydra\.sweeper\.pruner"):
        trials("{_target_: optuna.pruners.ThresholdPruner, lower: 100}", 1)
    with pytest.raises(ConfigError, match=r"pruner=asha is unsupported\. Use median, halving"):
        trials("asha", 1)
