"""What the default callbacks and snapshots cost on W1.

A machine drifts by far more than that between two runs. So both runs are alive at once and take short turns, with
the other one frozen, and the same drift falls on each.
"""

import time
from contextlib import ExitStack
from dataclasses import replace

from benchmark.job import Job
from benchmark.measure import PATIENCE_S
from benchmark.ours import Pipeline
from benchmark.workloads import WORKLOADS

NAME, TITLE = "C1", "the cost of the default callbacks and snapshots=every_100 on W1"
_TURN_S = 0.25
_ROW_INTERVAL_S = 1.1  # after so long a freeze, a run writes a row of metrics as soon as it thaws

_BARE = WORKLOADS["W1"]
_LOADED = replace(_BARE, overrides=(*(o for o in _BARE.overrides if o != "callbacks=[]"), "snapshots=every_100"))


def cost(device: str, seed: int, seconds: float) -> float:
    """The share of the steps that is lost, when each run gets `seconds`."""
    with ExitStack() as stack:
        jobs = []
        for workload in (_BARE, _LOADED):
            job = stack.enter_context(Pipeline().start(workload, device, seed))
            job.run_until(lambda job=job: bool(Pipeline().marks(job, _BARE)), "train", PATIENCE_S, 0.05)  # type: ignore[misc]
            job.freeze()
            stack.callback(job.thaw)
            jobs.append(job)
        before = _steps_then_a_turn(jobs)
        for _ in range(round(seconds / _TURN_S) - 1):
            _take_turns(jobs)
        bare, loaded = (end - start for start, end in zip(before, _steps_then_a_turn(jobs), strict=True))
    return 1 - loaded / bare


def _take_turns(jobs: list[Job]) -> None:
    for job in jobs:
        job.thaw()
        time.sleep(_TURN_S)
        job.freeze()


def _steps_then_a_turn(jobs: list[Job]) -> list[int]:
    time.sleep(_ROW_INTERVAL_S)
    _take_turns(jobs)
    return [Pipeline().marks(job, _BARE)[-1].steps for job in jobs]
