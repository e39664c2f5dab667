"""The speed of one run of ours against another's.

A machine drifts by far more than their difference between two runs. So both are alive at once and take short turns,
with the other one frozen, and the same drift falls on each.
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
        jobs = {}
        for each in (reference, workload):
            job = jobs[each] = stack.enter_context(Pipeline().start(each, device, seed))
            Pipeline().await_training(job, each)
            job.freeze()
            stack.callback(job.thaw)
        before = _steps_then_a_turn(jobs)
        for _ in range(round(seconds / _TURN_S) - 1):
            _take_turns(jobs)
        after = _steps_then_a_turn(jobs)
    return (after[workload] - before[workload]) / (after[reference] - before[reference])


def _take_turns(jobs: dict[Workload, Job]) -> None:
    for job in jobs.values():
        job.thaw()
        time.sleep(_TURN_S)
        job.freeze()


def _steps_then_a_turn(jobs: dict[Workload, Job]) -> dict[Workload, int]:
    time.sleep(_ROW_INTERVAL_S)
    _take_turns(jobs)
    return {workload: Pipeline().marks(job, workload)[-1].steps for workload, job in jobs.items()}
