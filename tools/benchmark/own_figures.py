"""Figures of pipeline alone, which need no peer: what its options cost or gain, and how soon it gives a node back."""

import random
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmark.job import PATIENCE_S
from benchmark.measure import WARM_UP_S
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.tuning import share_of_the_best
from benchmark.turns import speed_ratio
from benchmark.workloads import WORKLOADS, Workload

_LONGEST_ROUND_S = 2.0


@dataclass(frozen=True)
class Figure:
    title: str
    label: str
    template: str
    key: str  # of the rounds' values, in the JSON
    measure: Callable[[str, int, float], float]  # given the device, the seed and the seconds


def callbacks_cost(device: str, seed: int, seconds: float) -> float:
    """The share of the steps that is lost."""
    bare = WORKLOADS["W1"]
    overrides = (*(override for override in bare.overrides if override != "callbacks=[]"), "snapshots=every_100")
    return 1 - speed_ratio(replace(bare, overrides=overrides), bare, device, seed, seconds)


def seconds_to_stop(workload: Workload, device: str, seed: int, _seconds: float) -> float:
    with Pipeline().start(workload, device, seed) as job:
        Pipeline().await_training(job, workload)
        # At a random point of a round, since the gradient step under way is finished first.
        job.keep_running(WARM_UP_S + random.Random(seed).uniform(0, _LONGEST_ROUND_S))
        seconds = job.seconds_to_exit(signal.SIGTERM, PATIENCE_S)
        if not any((job.folder / RUN_FOLDER / "checkpoints").glob("*.safetensors")):
            raise job.error("It left no checkpoint")
        return seconds


def _deterministic(workload: Workload) -> Workload:
    return replace(workload, overrides=(*workload.overrides, "deterministic=true"))


def _deterministic_speed(name: str) -> Figure:
    measure = partial(speed_ratio, _deterministic(WORKLOADS[name]), WORKLOADS[name])
    return Figure(f"deterministic=true on {name}", "Of the normal speed", "{:.0%}", "ratios", measure)


def _preemption(title: str, workload: Workload) -> Figure:
    return Figure(title, "Seconds", "{:.2f}", "seconds", partial(seconds_to_stop, workload))


def _tuned_speed(name: str, *poor: str) -> Figure:
    title = f"topology.autotune=true on {name}, from {' '.join(poor)}"
    measure = partial(share_of_the_best, WORKLOADS[name], poor)
    return Figure(title, "Of the best fixed topology's speed (target 90%)", "{:.0%}", "ratios", measure)


OWN_FIGURES = {
    "C1": Figure(
        "the cost of the default callbacks and snapshots=every_100 on W1",
        "Steps lost",
        "{:.1%}",
        "costs",
        callbacks_cost,
    ),
    "D1": _deterministic_speed("W1"),
    "D2": _deterministic_speed("W2"),
    "P1": _preemption("from SIGTERM to the exit on W3", WORKLOADS["W3"]),
    "P2": _preemption("from SIGTERM to the exit on W3, with deterministic=true", _deterministic(WORKLOADS["W3"])),
    "T1": _tuned_speed("W1", "topology.actors=1"),
    "T2": _tuned_speed("W2", "topology.actors=8", "topology.predictors=4"),
}
