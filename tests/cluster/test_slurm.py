"""The batch scripts and submitit, under real Slurm."""

import subprocess
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import pipeline
from tests.cluster.braked import BRAKE, BRAKED, resumes_of, starts_of, under_way
from tests.cluster.slurm import obstacle, running_cluster
from tests.support.running import INLINE, PIPELINE, ROOT, eventually, summary_of

SCRIPTS = ROOT / "tools" / "slurm"
EXACT = [*BRAKED, "deterministic=true"]


@pytest.fixture(scope="module")
def cluster():
    if reason := obstacle():
        pytest.skip(reason)
    with running_cluster() as running:
        yield running


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.clear()


@pytest.fixture(scope="module")
def undisturbed(cluster, tmp_path_factory):
    """The weights of seeds 0 and 1."""
    runs = [pipeline.train(None, [*EXACT, f"seed={seed}"], run_dir=tmp_path_factory.mktemp("calm")) for seed in (0, 1)]
    return [run.weights_sha256 for run in runs]


def preempt(slurm):
    """With a job of higher priority that needs the whole node."""
    urgent = slurm.submit("--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
    assert eventually(lambda: slurm.states(urgent) == ["COMPLETED"])


def config_of(run_dir):
    return OmegaConf.load(run_dir / "config.yaml")


def test_a_job_is_requeued_at_its_time_limit_and_when_preempted_and_ends_as_an_undisturbed_one(slurm, undisturbed):
    BRAKE.touch()
    job = slurm.submit(SCRIPTS / "job.sbatch", *EXACT)
    (run_dir,) = slurm.until(under_way)
    slurm.call("scancel", "--signal=USR1", job)  # what Slurm sends before the limit
    slurm.until(lambda: starts_of(run_dir) == 2)
    preempt(slurm)
    BRAKE.unlink()
    slurm.finish(job)
    assert (slurm.restarts(job), resumes_of(run_dir)) == (2, 2)
    assert list(Path().glob("runs/*/*")) == [run_dir]
    assert run_dir.name.startswith(f"slurm_{job}_")
    assert summary_of(run_dir)["weights_sha256"] == undisturbed[0]


def test_a_cancelled_job_saves_and_is_not_requeued(slurm):
    BRAKE.touch()
    job = slurm.submit(SCRIPTS / "job.sbatch", *BRAKED)
    (run_dir,) = slurm.until(under_way)
    slurm.call("scancel", job)
    slurm.until(lambda: slurm.states(job) == ["CANCELLED"])
    assert slurm.restarts(job) == 0
    assert summary_of(run_dir)["status"] == "interrupted"
    assert list(run_dir.glob("checkpoints/*.safetensors"))


def test_a_failed_job_is_not_requeued(slurm):
    job = slurm.submit(SCRIPTS / "job.sbatch", "algo.gamma=2")
    slurm.until(lambda: slurm.states(job) == ["FAILED"])
    assert slurm.restarts(job) == 0
    assert "algo.gamma=2" in Path(f"slurm-{job}.out").read_text()


def test_an_array_gives_each_task_its_seed_and_folder_and_the_arguments_intact(slurm):
    awkward = "env.log_keys=['two words', '*', '$HOME']"
    options = ["--array=3,7", "--cpus-per-task=1"]
    job = slurm.submit(*options, SCRIPTS / "array.sbatch", "--config-dir", ".", *INLINE, awkward)
    slurm.finish(job)
    for seed in (3, 7):
        (run_dir,) = Path().glob(f"runs/cartpole/slurm_{job}_{seed}_*")
        assert (config_of(run_dir).seed, config_of(run_dir).env.log_keys) == (seed, ["two words", "*", "$HOME"])
        assert "sized for 1 CPU" in (run_dir / "train.log").read_text()


def test_two_tasks_train_one_model_through_a_requeue(slurm):
    BRAKE.touch()
    options = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1"]
    job = slurm.submit(*options, SCRIPTS / "nodes.sbatch", *BRAKED)
    (run_dir,) = slurm.until(under_way)
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    slurm.until(lambda: slurm.restarts(job))
    BRAKE.unlink()
    slurm.finish(job)
    assert list(Path().glob("runs/*/*")) == [run_dir]
    assert resumes_of(run_dir) == 1
    assert summary_of(run_dir)["status"] == "finished"
    assert Path(f"slurm-{job}.out").read_text().count("as rank 1 of 2") == 2


def test_a_submitit_sweep_is_requeued_and_ends_as_undisturbed_runs(slurm, undisturbed):
    """One job gets the signal of its time limit. Then both are preempted, with a period of grace."""
    pytest.importorskip("submitit")
    BRAKE.touch()
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.partition=gentle"]
    # Up to ten minutes, submitit takes every signal for the limit's, so the default number of requeues matters.
    argv = [*PIPELINE, "train", "-m", *launcher, "hydra.launcher.timeout_min=10", *EXACT, "seed=0,1"]
    with Path("sweep.out").open("w") as log, subprocess.Popen(argv, env=slurm.environ, stdout=log, stderr=log) as sweep:
        try:
            slurm.until(lambda: len(under_way("sweeps/*/*")) == 2)
            first, _ = slurm.call("squeue", "-h", "--array", "-o", "%i").split()
            slurm.call("scancel", "--signal=USR2", first)
            slurm.until(lambda: sum(map(starts_of, under_way("sweeps/*/*"))) == 3)
            preempt(slurm)
            BRAKE.unlink()
            slurm.until(lambda: sweep.poll() is not None)
        finally:
            sweep.kill()
    assert sweep.returncode == 0, Path("sweep.out").read_text()
    (sweep_dir,) = Path("sweeps").iterdir()
    runs = sorted(under_way("sweeps/*/*"), key=lambda run_dir: config_of(run_dir).seed)
    assert (sweep_dir / "multirun.yaml").exists()
    assert sorted(map(resumes_of, runs)) == [1, 2]
    assert [summary_of(run_dir)["weights_sha256"] for run_dir in runs] == undisturbed
