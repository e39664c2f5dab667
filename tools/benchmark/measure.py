"""One measurement of one trainer, taken the same way for all of them."""

import json
import sys
from dataclasses import dataclass

from benchmark.arithmetic import rate
from benchmark.job import TIMEOUT_S, Job, start
from benchmark.machine import OtherLoad
from benchmark.ours import Pipeline
from benchmark.peers import Peer
from benchmark.workloads import Workload

Trainer = Pipeline | Peer

WARM_UP_S = 3.0  # after the first iteration
MEMORY_SAMPLES = 4  # kept few, because reading a process's PSS stalls its page faults


@dataclass(frozen=True)
class Speed:
    """The measurement of a workload that is timed per step."""

    steps_per_second: float
    pss_mib: float
    first_step_seconds: float | None
    other_load: float


@dataclass(frozen=True)
class Solve:
    """The measurement of a workload that is timed to its target return."""

    seconds: float  # UNSOLVED if the cap came first
    other_load: float


@dataclass(frozen=True)
class Bound:
    """The speed that a workload would have if its three stages were the only work, and each stage's cost."""

    environment: float  # seconds per step, like the next two
    prediction: float
    learning: float
    cores: int
    steps_per_second: float
    other_load: float


Measurement = Speed | Solve | Bound


def speed(trainer: Trainer, workload: Workload, device: str, seed: int, seconds: float) -> Speed:
    """Measure the rate over the whole iterations in about `seconds`, after a warm-up."""
    with trainer.start(workload, device, seed) as job:

        def await_iterations(count: int) -> None:
            job.run_until(lambda: len(trainer.progress(job, workload)) >= count, "finish an iteration", TIMEOUT_S, 0.25)

        first_step_seconds = _await_first_step(trainer, job, workload)
        await_iterations(1)
        job.keep_running(WARM_UP_S)
        await_iterations(2)

        warm_up = trainer.progress(job, workload)
        load = OtherLoad(job)
        pss_mib = 0.0
        for _ in range(MEMORY_SAMPLES):
            job.keep_running(seconds / MEMORY_SAMPLES)
            pss_mib = max(pss_mib, job.pss_mib())
        await_iterations(len(warm_up) + 1)
        steps_per_second = rate(warm_up[-1], trainer.progress(job, workload)[-1])
        return Speed(steps_per_second, pss_mib, first_step_seconds, load.share())


def _await_first_step(trainer: Trainer, job: Job, workload: Workload) -> float | None:
    """Return the seconds from the command's start to its first step, or None if it trains without announcing one."""

    def stepped() -> bool:
        return trainer.first_step_seconds(job) is not None or bool(trainer.progress(job, workload))

    job.run_until(stepped, "take a step", TIMEOUT_S, 0.05)
    return trainer.first_step_seconds(job)


def solve(trainer: Trainer, workload: Workload, device: str, seed: int, cap_s: float) -> Solve:
    with trainer.start(workload, device, seed) as job:
        load = OtherLoad(job)
        return Solve(trainer.solve_seconds(job, workload, cap_s), load.share())


def bound(workload: Workload, device: str) -> Bound:
    with start([sys.executable, "-m", "benchmark.bound", "--device", device, *workload.overrides], {}) as job:
        load = OtherLoad(job)
        if not job.exits_within(TIMEOUT_S):
            raise job.error(f"It did not finish within {TIMEOUT_S:.0f} s")
        objects = [line for line in job.output() if line.startswith("{")]
        if not objects:
            raise job.error("It printed no JSON")
        result = json.loads(objects[-1])
        return Bound(
            environment=result["environment"],
            prediction=result["prediction"],
            learning=result["learning"],
            cores=result["cores"],
            steps_per_second=result["bound"],
            other_load=load.share(),
        )
