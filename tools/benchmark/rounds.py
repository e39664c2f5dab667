"""Interleaving the trainers, so that a drifting machine slows them all alike."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from benchmark import measure
from benchmark.arithmetic import UNSOLVED
from benchmark.job import JobError
from benchmark.measure import Measurement, Solve, Trainer
from benchmark.workloads import Workload

BOUND = "Bound"
NOTABLE_LOAD = 0.05  # a warning is given when other processes take a larger share of the CPUs


@dataclass(frozen=True)
class Settings:
    rounds: int
    seconds: float  # the length of each speed measurement
    cap_seconds: float  # the limit of each attempt to solve
    device: str


@dataclass
class Results:
    """All the measurements of one workload."""

    workload: Workload
    # Each round's measurement, by the trainer's name or BOUND. A trainer that failed is in `failures` instead.
    runs: dict[str, list[Measurement]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def run(workload: Workload, trainers: Sequence[Trainer], settings: Settings) -> Results:
    results = Results(workload)
    for number in range(1, settings.rounds + 1):
        for name, take in _measurements_of_round(workload, trainers, settings, seed=number).items():
            if name not in results.failures:
                _record(results, name, take, f"{workload.name}, round {number}, {name}")
    return results


def _measurements_of_round(
    workload: Workload, trainers: Sequence[Trainer], settings: Settings, seed: int
) -> dict[str, Callable[[], Measurement]]:
    """Return a function for each measurement of one round, by the trainer's name or BOUND."""
    functions: dict[str, Callable[[], Measurement]] = {}
    for trainer in trainers:
        if not trainer.can_run(workload):
            continue
        if workload.solves:
            functions[trainer.name] = partial(
                measure.solve, trainer, workload, settings.device, seed, settings.cap_seconds
            )
        else:
            functions[trainer.name] = partial(measure.speed, trainer, workload, settings.device, seed, settings.seconds)
    if not (workload.solves or workload.is_off_policy):
        functions[BOUND] = partial(measure.bound, workload, settings.device)
    return functions


def _record(results: Results, name: str, take: Callable[[], Measurement], label: str) -> None:
    """Take one measurement, and add it or its failure to `results`."""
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
