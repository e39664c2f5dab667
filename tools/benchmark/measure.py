"""One measurement of one trainer, taken the same way for all of them."""

import json
import sys
from dataclasses import dataclass

from benchmark.figures import rate
from benchmark.job import PATIENCE_S, Job, start
from benchmark.machine import OtherLoad
from benchmark.ours import Pipeline
from benchmark.peers import Peer
from benchmark.workloads import Workload

Trainer = Pipeline | Peer

WARM_UP_S = 3.0  # after the first iteration
MEMORY_SAMPLES = 4  # few, since reading a process's PSS stalls its page faults


@dataclass(frozen=True)
class Speed:
    steps_per_second: float
    pss_mib: float
    first_step_seconds: float | None
    other_load: float


@dataclass(frozen=True)
class Solve:
    seconds: float  # UNSOLVED if the cap came first
    other_load: float


@dataclass(frozen=True)
class Bound:
    environment: float  # seconds per step, like the next two
    prediction: float
    learning: float
    cores: int
    steps_per_second: float
    other_load: float


Measurement = Speed | Solve | Bound


def speed(trainer: Trainer, workload: Workload, device: str, seed: int, seconds: float) -> Speed:
    """The rate over the whole iterations of a window of about `seconds`, which opens after a warm-up."""
    with trainer.start(workload, device, seed) as job:

        def await_iterations(count: int) -> None:
            job.run_until(lambda: len(trainer.marks(job, workload)) >= count, "finish an iteration", PATIENCE_S, 0.25)

        first_step_seconds = _await_first_step(trainer, job, workload)
        await_iterations(1)
        job.keep_running(WARM_UP_S)
        await_iterations(2)

        warm_up = trainer.marks(job, workload)
        load = OtherLoad(job)
        pss_mib = 0.0
        for _ in range(MEMORY_SAMPLES):
            job.keep_running(seconds / MEMORY_SAMPLES)
            pss_mib = max(pss_mib, job.pss_mib())
        await_iterations(len(warm_up) + 1)
        steps_per_second = rate(warm_up[-1], trainer.marks(job, workload)[-1])
        return Speed(steps_per_second, pss_mib, first_step_seconds, load.share())


def _await_first_step(trainer: Trainer, job: Job, workload: Workload) -> float | None:
    """Seconds from the command to its first step, or None if it trains without announcing one."""

    def stepped() -> bool:
        return trainer.first_step_seconds(job) is not None or bool(trainer.marks(job, workload))

    job.run_until(stepped, "take a step", PATIENCE_S, 0.05)
    return trainer.first_step_seconds(job)


def solve(trainer: Trainer, workload: Workload, device: str, seed: int, cap_s: float) -> Solve:
    with trainer.start(workload, device, seed) as job:
        load = OtherLoad(job)
        return Solve(trainer.solve_seconds(job, cap_s), load.share())


def bound(workload: Workload, device: str) -> Bound:
    with start([sys.executable, "-m", "benchmark.bound", "--device", device, *workload.overrides], {}) as job:
        load = OtherLoad(job)
        if not job.exits_within(PATIENCE_S):
            raise job.error(f"It did not finish within {PATIENCE_S:.0f} s")
        objects = [line for line in job.output() if line.startswith("{")]
        if not objects:
            raise job.error("It printed no JSON")
        result = json.loads(objects[-1])
        stages = result["environment"], result["prediction"], result["learning"]
        return Bound(*stages, result["cores"], result["bound"], load.share())
