"""Jobs under submitit that are interrupted or killed, and the script that it gives to Slurm."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from tests.cluster import scored
from tests.support.running import DEADLINE_SECONDS, environ, eventually

submitit = pytest.importorskip("submitit")

LOCAL = "hydra/launcher=submitit_local"


def test_ctrl_c_lets_every_local_job_save_before_the_sweep_ends():
    script = f"from tests.cluster import scored; scored.sweep(scored.saves_slowly, '{LOCAL}', 'seed=0,1')"
    argv = [sys.executable, "-c", script]
    with subprocess.Popen(argv, env=environ(), process_group=0, stderr=subprocess.DEVNULL) as sweep:
        try:
            assert eventually(lambda: len(list(Path().glob("started*"))) == 2)
        finally:
            os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(DEADLINE_SECONDS) != 0
    assert sorted(path.name for path in Path().glob("saved*")) == ["saved0", "saved1"]


def test_a_killed_trial_fails_alone_and_the_rest_of_its_batch_is_scored(capsys):
    pytest.importorskip("optuna")
    study = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "seed=choice(0,5)"]
    scored.sweep(scored.killed_if_seed_is_0, LOCAL, *study)
    assert "ended without a result" in capsys.readouterr().out
    assert OmegaConf.load("sweep/optimization_results.yaml").best_value == 5


def test_srun_gets_the_jobs_cpus_and_lets_rank_0_outlive_the_others(monkeypatch):
    """This sbatch keeps the script that it is given, and refuses it."""
    Path("bin").mkdir()
    for name in ("sbatch", "srun"):
        Path("bin", name).write_text('#!/bin/sh\ncp "$1" submitted.sh\nexit 1')
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    with pytest.raises(submitit.core.utils.FailedJobError):
        scored.sweep(scored.saves_slowly, "hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=3")
    (srun,) = [line.split() for line in Path("submitted.sh").read_text().splitlines() if line.startswith("srun")]
    assert {"--cpus-per-task=3", "--kill-on-bad-exit=0"} <= set(srun)
