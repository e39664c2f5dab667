"""Comparing the speeds of several runs of pipeline.

A machine's speed drifts by far more than two runs differ. So all the runs are alive at once and take short turns,
with the others suspended, and the same drift affects each.
"""

import time
from collections.abc import Callable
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

    def read_steps() -> list[int]:
        return [Pipeline().progress(job, workload)[-1].steps for workload, job in jobs.items()]

    return dict(zip(jobs, rates_in_turns([[job] for job in jobs.values()], read_steps, seconds), strict=True))


def rates_in_turns(groups: list[list[Job]], read_steps: Callable[[], list[int]], seconds: float) -> list[float]:
    """Do the same for groups of jobs that run together, and return the rate of each count of `read_steps`."""

    def steps_before_a_turn() -> list[int]:
        time.sleep(_ROW_INTERVAL_S)
        _take_turns(groups)
        return read_steps()

    turns = max(1, round(seconds / _TURN_S))
    before = steps_before_a_turn()
    for _ in range(turns - 1):
        _take_turns(groups)
    return [(end - start) / (turns * _TURN_S) for start, end in zip(before, steps_before_a_turn(), strict=True)]


def _take_turns(groups: list[list[Job]]) -> None:
    for group in groups:
        for job in group:
            job.resume()
        time.sleep(_TURN_S)
        for job in group:
            job.suspend()
