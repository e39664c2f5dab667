"""The speed of one run of ours against others'.

A machine drifts by far more than their difference between two runs. So all are alive at once and take short turns,
with the others frozen, and the same drift falls on each.
"""

import time
from contextlib import ExitStack

from benchmark.job import Job
from benchmark.ours import Pipeline
from benchmark.workloads import Workload

_TURN_S = 0.25
_ROW_INTERVAL_S = 1.1  # after so long a freeze, a run writes a row of metrics as soon as it thaws


def speed_ratio(workload: Workload, reference: Workload, device: str, seed: int, seconds: float) -> float:
    """The steps of `workload` over those of `reference`, when each gets `seconds`."""
    with ExitStack() as stack:
        jobs = {each: start_frozen(each, device, seed, stack) for each in (reference, workload)}
        speeds = speeds_in_turns(jobs, seconds)
    return speeds[workload] / speeds[reference]


def start_frozen(workload: Workload, device: str, seed: int, stack: ExitStack) -> Job:
    """It has begun to train, and ends with `stack`."""
    job = stack.enter_context(Pipeline().start(workload, device, seed))
    Pipeline().await_training(job, workload)
    freeze(job, stack)
    return job


def freeze(job: Job, stack: ExitStack) -> None:
    job.freeze()
    stack.callback(job.thaw)  # or it could not answer the signal that ends it


def speeds_in_turns(jobs: dict[Workload, Job], seconds: float) -> dict[Workload, float]:
    """Steps per second of frozen jobs, when each gets `seconds`."""
    turns = max(1, round(seconds / _TURN_S))
    before = _steps_then_a_turn(jobs)
    for _ in range(turns - 1):
        _take_turns(jobs)
    after = _steps_then_a_turn(jobs)
    return {workload: (after[workload] - before[workload]) / (turns * _TURN_S) for workload in jobs}


def _take_turns(jobs: dict[Workload, Job]) -> None:
    for job in jobs.values():
        job.thaw()
        time.sleep(_TURN_S)
        job.freeze()


def _steps_then_a_turn(jobs: dict[Workload, Job]) -> dict[Workload, int]:
    time.sleep(_ROW_INTERVAL_S)
    _take_turns(jobs)
    return {workload: Pipeline().marks(job, workload)[-1].steps for workload, job in jobs.items()}
