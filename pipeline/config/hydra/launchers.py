"""Cooperating with the submitit launcher, which runs a sweep's jobs in processes of their own or on Slurm."""

import os
import signal
import subprocess

from pipeline.config.hydra.naming import slurm_job


def under_submitit() -> bool:
    """Return whether submitit started this job, which then has its own process and writes its output to a file."""
    return "SUBMITIT_EXECUTOR" in os.environ


def pass_signal_to_launcher(received: signal.Signals) -> None:
    """Call the launcher's signal handler, if there is one, which may requeue the job. Call this after the save."""
    if received == signal.SIGINT:
        return
    passed_on = _requeue_signal() if _should_requeue(received) else received
    if callable(signal.getsignal(passed_on)):
        signal.raise_signal(passed_on)


def _should_requeue(received: signal.Signals) -> bool:
    """Return whether the job must ask for its own requeue.

    submitit ignores the SIGTERM that warns of a preemption, and requeues on a later signal. The run has ended by
    then, so it asks now, unless Slurm is already cancelling or requeueing the job.
    """
    is_warning = received in (signal.SIGTERM, signal.SIGUSR1)
    return is_warning and os.environ.get("SUBMITIT_EXECUTOR") == "slurm" and _slurm_job_is_running()


def _requeue_signal() -> signal.Signals:
    return signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]


def _slurm_job_is_running() -> bool:
    job = slurm_job()
    if job is None:
        return False
    try:
        return subprocess.check_output(["squeue", "-h", "-j", job, "-o", "%T"], timeout=20).strip() == b"RUNNING"
    except (OSError, subprocess.SubprocessError):
        return False
