"""Hydra's submitit launchers, changed so that every job can save and a killed job fails alone.

Queued jobs hold these classes by name, so they must not move.
"""

import logging
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, filter_overrides
from hydra.errors import CompactHydraException
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import BaseSubmititLauncher
from omegaconf import OmegaConf
from submitit.core.utils import FailedJobError, UncompletedJobError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REPEAT_STOP_SECONDS = 0.5


class _Launcher(BaseSubmititLauncher):  # type: ignore[misc]  # the plugin has no annotations
    """The plugin's launcher, with submitting and waiting apart. Its own `launch` raises at the first lost job."""

    def _submit(self, job_overrides: Sequence[Sequence[str]], first_number: int) -> list[submitit.Job]:
        sweep = self.config.hydra.sweep
        executor = self._executor()
        log.info("Submitit '%s' sweep output dir : %s", self._EXECUTOR, sweep.dir)
        sweep_dir = Path(str(sweep.dir))
        sweep_dir.mkdir(parents=True, exist_ok=True)
        if "mode" in sweep:
            sweep_dir.chmod(int(str(sweep.mode), 8))
        calls = []
        for number, overrides in enumerate(job_overrides, first_number):
            log.info("\t#%d : %s", number, " ".join(filter_overrides(overrides)))
            calls.append((list(overrides), "hydra.sweep.dir", number, f"job_id_for_{number}", Singleton.get_state()))
        return executor.map_array(self, *zip(*calls, strict=True))

    def _executor(self) -> submitit.AutoExecutor:
        common = OmegaConf.structured(BaseQueueConf).keys()
        prefix = f"{self._EXECUTOR}_"
        settings = {key if key in common else prefix + key: value for key, value in self._settings().items()}
        folder = settings.pop("submitit_folder")
        requeues = f"{prefix}max_num_timeout"  # the one setting that the constructor takes
        options = {requeues: settings.pop(requeues)} if requeues in settings else {}
        executor = submitit.AutoExecutor(folder, cluster=self._EXECUTOR, **options)
        executor.update_parameters(**settings)
        return executor

    def _settings(self) -> dict[str, Any]:
        return dict(self.params)


class SlurmLauncher(_Launcher):
    """The launcher behind `hydra/launcher=submitit_slurm`. Its `srun` gets the flags that tools/slurm/ gives."""

    _EXECUTOR = "slurm"

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        jobs = self._submit(job_overrides, initial_job_idx)
        return [_result_of(job, overrides) for job, overrides in zip(jobs, job_overrides, strict=True)]

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        # A rank that has saved and exited must not end rank 0, which asks for the requeue.
        flags = ["--kill-on-bad-exit=0"]
        extra = {key.replace("-", "_"): value for key, value in (settings["additional_parameters"] or {}).items()}
        cpus = extra.get("cpus_per_task", settings["cpus_per_task"])
        if cpus is not None:  # from Slurm 22.05 to 23.02, srun does not inherit this from sbatch
            flags.append(f"--cpus-per-task={cpus}")
        settings["srun_args"] = [*flags, *(settings.get("srun_args") or [])]
        return settings


class LocalLauncher(_Launcher):
    """The launcher behind `hydra/launcher=submitit_local`.

    submitit starts each job from a controller process, which kills its job one second after a Ctrl-C. So the
    controllers start with SIGINT blocked, and each job unblocks it for itself.
    """

    _EXECUTOR = "local"

    def __call__(self, *arguments: Any, **keywords: Any) -> JobReturn:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        return super().__call__(*arguments, **keywords)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        jobs: list[submitit.Job] = []
        try:
            with _sigint_blocked():
                jobs = self._submit(job_overrides, initial_job_idx)
            while _running(jobs):
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            _stop(jobs)
            raise
        # submitit would wait 15 s for a missing result, in case a network file system is late.
        return [
            _result_of(job, overrides) if job.paths.result_pickle.exists() else _lost(job, overrides)
            for job, overrides in zip(jobs, job_overrides, strict=True)
        ]


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _running(jobs: list[submitit.Job]) -> list[submitit.Job]:
    return [job for job in jobs if not job.done()]


def _stop(jobs: list[submitit.Job]) -> None:
    """Wait until the local jobs have saved and ended. A job that was still starting may have missed the Ctrl-C."""
    log.info("Waiting for the jobs to save.")
    while _running(jobs):
        time.sleep(_REPEAT_STOP_SECONDS)
        for job in _running(jobs):
            os.kill(int(job.job_id), signal.SIGTERM)  # the id is the controller's, which passes the signal on


def _result_of(job: submitit.Job, overrides: Sequence[str]) -> JobReturn:
    """Wait for a job, and return its result. An error outside the job's function is returned as its failure too."""
    try:
        return job.results()[0]
    except FailedJobError as error:
        return _failure(error, overrides)
    except UncompletedJobError:
        return _lost(job, overrides)


def _lost(job: submitit.Job, overrides: Sequence[str]) -> JobReturn:
    message = f"Job {job.job_id} ended without a result, as a killed job does. Its output is in {job.paths.folder}."
    return _failure(CompactHydraException(message), overrides)


def _failure(error: Exception, overrides: Sequence[str]) -> JobReturn:
    result = JobReturn(overrides=overrides, status=JobStatus.FAILED)
    result.return_value = error
    return result
