"""Comparing the speeds of several runs of pipeline.

A machine's speed drifts by far more than two runs differ. So all the runs are alive at once and take short turns,
with the others suspended, and the same drift affects each.
"""

import time
from contextlib import ExitStack

from benchmark.job import Job
from benchmark.ours import Pipeline
from benchmark.workloads import Workload

_TURN_S = 0.25
_ROW_INTERVAL_S = 1.1  # a run that was suspended for this long writes a row of metrics as soon as it resumes


def speed_ratio(workload: Workload, reference: Workload, device: str, seed: int, seconds: float) -> float:
    """Return the speed of `workload` divided by that of `reference`, when each runs for `seconds`."""
    with ExitStack() as stack:
        jobs = {each: start_suspended(each, device, seed, stack) for each in (reference, workload)}
        speeds = speeds_in_turns(jobs, seconds)
    return speeds[workload] / speeds[reference]


def start_suspended(workload: Workload, device: str, seed: int, stack: ExitStack) -> Job:
    """Start a run, and suspend it once it trains. The run ends when `stack` closes."""
    job = stack.enter_context(Pipeline().start(workload, device, seed))
    Pipeline().await_training(job, workload)
    suspend(job, stack)
    return job


def suspend(job: Job, stack: ExitStack) -> None:
    job.suspend()
    stack.callback(job.resume)  # a suspended run could not answer the signal that ends it


def speeds_in_turns(jobs: dict[Workload, Job], seconds: float) -> dict[Workload, float]:
    """Let the suspended jobs take turns until each has run for `seconds`, and return their steps per second."""
    turns = max(1, round(seconds / _TURN_S))
    before = _read_steps(jobs)
    for _ in range(turns - 1):
        _take_turns(jobs)
    after = _read_steps(jobs)
    return {workload: (after[workload] - before[workload]) / (turns * _TURN_S) for workload in jobs}


def _take_turns(jobs: dict[Workload, Job]) -> None:
    for job in jobs.values():
        job.resume()
        time.sleep(_TURN_S)
        job.suspend()


def _read_steps(jobs: dict[Workload, Job]) -> dict[Workload, int]:
    """Give each job one turn, and return the steps that it had trained on when that turn began."""
    time.sleep(_ROW_INTERVAL_S)
    _take_turns(jobs)
    return {workload: Pipeline().progress(job, workload)[-1].steps for workload, job in jobs.items()}
