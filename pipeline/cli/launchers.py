"""What a job owes the launcher that started it."""

import os
import signal
import subprocess

from pipeline.config.naming import slurm_job


def under_submitit() -> bool:
    """Then the job has a process of its own, and its output goes to a file."""
    return "SUBMITIT_EXECUTOR" in os.environ


def signal_for_launcher(received: signal.Signals) -> signal.Signals:
    """The signal whose earlier handler is called, once the run is saved.

    submitit ignores the SIGTERM that warns of a preemption, and requeues on a later signal. The run has stopped by
    then, so it asks for the requeue now, unless Slurm is already cancelling or requeueing the job.
    """
    warned = received in (signal.SIGTERM, signal.SIGUSR1)
    if warned and os.environ.get("SUBMITIT_EXECUTOR") == "slurm" and _still_running():
        return signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]
    return received


def _still_running() -> bool:
    if (job := slurm_job()) is None:
        return False
    try:
        return subprocess.check_output(["squeue", "-h", "-j", job, "-o", "%T"], timeout=20).strip() == b"RUNNING"
    except (OSError, subprocess.SubprocessError):
        return False
