"""Figures of pipeline alone, which need no peer: what its options cost or gain, and how soon it gives a node back."""

import random
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmark import scale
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
    return workload.with_overrides("deterministic=true")


def _deterministic_speed(name: str) -> Figure:
    measure = partial(speed_ratio, _deterministic(WORKLOADS[name]), WORKLOADS[name])
    return Figure(f"deterministic=true on {name}", "Of the normal speed", "{:.0%}", "ratios", measure)


def _preemption(title: str, workload: Workload) -> Figure:
    return Figure(title, "Seconds", "{:.2f}", "seconds", partial(seconds_to_stop, workload))


def _tuned_speed(name: str, *poor: str) -> Figure:
    title = f"topology.autotune=true on {name}, from {' '.join(poor)}"
    measure = partial(share_of_the_best, WORKLOADS[name], poor)
    return Figure(title, "Of the best fixed topology's speed (target 90%)", "{:.0%}", "ratios", measure)


def _against_w1(title: str, workload: Workload) -> Figure:
    return Figure(title, "Of W1's speed", "{:.2f}x", "ratios", partial(speed_ratio, workload, scale.W1))


def _sleepers(detail: str, slow_actors: int) -> Figure:
    title = f"{scale.SLEEPING_ACTORS} actors whose environments sleep {scale.SLEEP_S * 1000:g} ms a step{detail}"
    measure = partial(scale.share_of_what_sleep_allows, slow_actors)
    return Figure(title, "Of the rate that their sleep allows", "{:.0%}", "ratios", measure)


OWN_FIGURES = {
    "V1": _against_w1("W1 on Gymnasium's native vector CartPole", scale.W1.with_overrides("env.vector=true")),
    "A1": _against_w1("W1 with ten times the agents", scale.TEN_TIMES),
    "M1": Figure(
        "W1's memory with ten times the agents",
        "Of W1's PSS",
        "{:.2f}x",
        "ratios",
        scale.memory_of_ten_times_the_agents,
    ),
    "M2": Figure("the memory of each further actor on W1", "MiB of PSS", "{:.1f}", "mib", scale.mib_per_further_actor),
    "S1": _sleepers("", 0),
    "S2": _sleepers(f", with one {scale.SLOWER} times as slow", 1),
    "R1": Figure(
        "the predictor's CPU time for each request on S1",
        "µs",
        "{:.0f}",
        "microseconds",
        scale.microseconds_per_request,
    ),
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
