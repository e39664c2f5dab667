"""Interleaving the trainers, so that a drifting machine slows them all alike."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from benchmark import measure
from benchmark.figures import UNSOLVED
from benchmark.job import JobError
from benchmark.measure import Measurement, Solve, Trainer
from benchmark.workloads import Workload

BOUND = "Bound"
NOTABLE_LOAD = 0.05  # of the CPUs


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: float  # of each speed measurement
    cap_seconds: float  # for each attempt to solve
    device: str


@dataclass
class Results:
    workload: Workload
    # By trainer's name or BOUND, with one entry for every round. One that failed is in `failures` instead.
    runs: dict[str, list[Measurement]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def run(workload: Workload, trainers: Sequence[Trainer], plan: Plan) -> Results:
    results = Results(workload)
    for number in range(1, plan.rounds + 1):
        for name, take in _turns(workload, trainers, plan, seed=number).items():
            if name not in results.failures:
                _take_turn(results, name, take, f"{workload.name}, round {number}, {name}")
    return results


def _turns(
    workload: Workload, trainers: Sequence[Trainer], plan: Plan, seed: int
) -> dict[str, Callable[[], Measurement]]:
    method, seconds = (measure.solve, plan.cap_seconds) if workload.solves else (measure.speed, plan.seconds)
    turns: dict[str, Callable[[], Measurement]] = {
        trainer.name: partial(method, trainer, workload, plan.device, seed, seconds) for trainer in trainers
    }
    if not workload.solves:
        turns[BOUND] = partial(measure.bound, workload, plan.device)
    return turns


def _take_turn(results: Results, name: str, take: Callable[[], Measurement], label: str) -> None:
    try:
        measurement = take()
    except JobError as error:
        results.runs.pop(name, None)
        results.failures[name] = str(error)
        print(f"{label}: failed. {error}", file=sys.stderr)
        return
    results.runs.setdefault(name, []).append(measurement)
    print(f"{label}: {_headline(measurement)}", file=sys.stderr)
    if measurement.other_load > NOTABLE_LOAD:
        results.warnings.append(f"other processes took {measurement.other_load:.0%} of the CPUs ({label})")


def _headline(measurement: Measurement) -> str:
    if isinstance(measurement, Solve):
        return "unsolved" if measurement.seconds == UNSOLVED else f"{measurement.seconds:.1f} s"
    return f"{measurement.steps_per_second:,.0f} steps/s"
