"""Sweeps on this machine: repeating one, submitit's local launcher, and Optuna."""

import pkgutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from tests.cluster.braked import BRAKE, BRAKED, STEPS, resumes_of, starts_of, under_way
from tests.support.running import (
    DEADLINE_SECONDS,
    INLINE,
    PIPELINE,
    SMALL,
    command,
    environ,
    eventually,
    execute,
    summary_of,
)

PAID = ["env=gym", "env.factory=tests.support.toys:Paid"]
OPTUNA = ["hydra/sweeper=optuna", "hydra.sweep.dir=sweep"]


def runs():
    return [path.parent for path in Path().glob("sweep/*/summary.json")]


def test_repeating_a_sweep_resumes_only_what_is_unfinished():
    BRAKE.touch()
    arguments = ["train", "-m", *BRAKED, "topology.inline=true", f"total_steps=32,{STEPS}", "hydra.sweep.dir=sweep"]
    with subprocess.Popen([*PIPELINE, *arguments], env=environ(), stdout=subprocess.DEVNULL) as sweep:
        try:
            assert eventually(lambda: (short := runs()) and set(under_way("sweep/*")) - set(short))
        finally:
            sweep.terminate()
        assert sweep.wait(DEADLINE_SECONDS) == 128 + signal.SIGTERM
    BRAKE.unlink()
    done = command(*arguments)
    assert done.returncode == 0, done.stderr
    short, long = sorted(runs(), key=lambda run_dir: summary_of(run_dir)["steps"])
    assert (starts_of(short), starts_of(long), resumes_of(long)) == (1, 2, 1)
    assert summary_of(long)["status"] == "finished"


def test_parallel_local_jobs_all_end_and_the_sweep_reports_the_one_that_failed():
    pytest.importorskip("submitit")
    overrides = ["env=gym", "env.factory=tests.support.mishaps:broken_on_request", "+env.kwargs.broken=1,0"]
    done = command("train", "-m", "hydra/launcher=submitit_local", *SMALL, *overrides)
    assert done.returncode != 0
    assert "the reactor overheated" in done.stderr
    (sweep_dir,) = Path("sweeps").iterdir()
    statuses = sorted(summary_of(path.parent)["status"] for path in sweep_dir.glob("*/summary.json"))
    assert statuses == ["failed", "finished"]


def test_optuna_finds_the_highest_return_and_outlives_equal_trials_and_those_without_a_score():
    pytest.importorskip("optuna")
    study = ["hydra/sweeper/sampler=random", "hydra.sweeper.sampler.seed=0", "hydra.sweeper.n_trials=8"]
    # Episodes of 1,000 steps never end in these runs.
    space = ["+env.kwargs.pay=choice(1,3)", "+env.kwargs.length=choice(5,1000)"]
    done = command("train", "-m", *OPTUNA, *study, "hydra.sweeper.storage=sqlite:///study.db", *INLINE, *PAID, *space)
    assert done.returncode == 0, done.stderr
    assert OmegaConf.load("sweep/optimization_results.yaml").best_value == 15
    assert [starts_of(run_dir) for run_dir in runs()] == [1] * 4
    with closing(sqlite3.connect("study.db")) as database:
        states = [state for (state,) in database.execute("select state from trials")]
    assert (len(states), set(states)) == (8, {"COMPLETE", "FAIL"})


def test_equal_trials_side_by_side_do_not_clash():
    pytest.importorskip("optuna")
    pytest.importorskip("submitit")
    study = ["hydra.sweeper.n_trials=2", "hydra/launcher=submitit_local", "+env.kwargs.pay=choice(3,3)"]
    done = command("train", "-m", *OPTUNA, *study, *INLINE, *PAID)
    assert done.returncode == 0, done.stderr
    assert [summary_of(run_dir)["mean_return"] for run_dir in runs()] == [15, 15]


def test_the_plugins_defaults_suit_training_and_give_way_to_the_users():
    pytest.importorskip("optuna")
    pytest.importorskip("submitit")
    Path("my/hydra/launcher").mkdir(parents=True)
    Path("my/hydra/launcher/ours.yaml").write_text("defaults: [submitit_slurm]\ncpus_per_task: 7")
    overrides = ["hydra/launcher=ours", "hydra/sweeper=optuna", "hydra.sweeper.max_failure_rate=0.5"]
    shown = OmegaConf.create(command("train", "--config-dir", "my", "--cfg", "hydra", *overrides).stdout).hydra
    assert (shown.launcher.cpus_per_task, shown.launcher.max_num_timeout) == (7, 1000)
    assert (shown.sweeper.direction, shown.sweeper.max_failure_rate) == ("maximize", 0.5)


def test_a_launcher_without_a_sweep_is_refused_with_the_cure():
    pytest.importorskip("submitit")
    done = command("train", "hydra/launcher=submitit_slurm")
    assert done.returncode == 1
    assert "pipeline train -m" in done.stderr


@pytest.mark.parametrize(("choice", "extra"), [("launcher=submitit_slurm", "slurm"), ("sweeper=optuna", "sweep")])
def test_a_plugin_that_is_not_installed_gives_the_install_command(choice, extra):
    without_plugins = "import sys; sys.modules['hydra_plugins'] = None; from pipeline.cli.main import main; main()"
    done = execute(PIPELINE[0], "-c", without_plugins, "train", "-m", f"hydra/{choice}")
    assert done.returncode == 1
    assert f"pip install '.[{extra}]'" in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "pipeline.cli.train:train_job",
        "pipeline.config.folders:_Folder",
        "pipeline.config.naming:_job_folder",
        "pipeline.config.naming:_slurm_job_or",
    ],
)
def test_what_a_job_queued_by_the_first_release_unpickles_is_still_there(name):
    assert callable(pkgutil.resolve_name(name))
