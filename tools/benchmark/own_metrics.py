"""Metrics of pipeline alone, which need no peer: what its options cost or gain, and how soon it stops on a signal."""

import random
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmark import nodes, scale
from benchmark.job import TIMEOUT_S
from benchmark.measure import WARM_UP_S
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.tuning import share_of_the_best
from benchmark.turns import speed_ratio
from benchmark.workloads import WORKLOADS, Workload

_LONGEST_UPDATE_S = 2.0


@dataclass(frozen=True)
class Metric:
    """One number that is measured in each round, and how to print it."""

    title: str
    label: str
    template: str
    key: str  # the name of the rounds' values in the JSON
    measure: Callable[[str, int, float], float]  # takes the device, the seed and the seconds


def callbacks_cost(device: str, seed: int, seconds: float) -> float:
    """Return the share of W1's steps that is lost to the default callbacks and to recording."""
    bare = WORKLOADS["W1"]
    overrides = (*(override for override in bare.overrides if override != "callbacks=[]"), "snapshots=every_100")
    return 1 - speed_ratio(replace(bare, overrides=overrides), bare, device, seed, seconds)


def seconds_to_stop(workload: Workload, device: str, seed: int, _seconds: float) -> float:
    """Return the seconds from SIGTERM until the run has saved a checkpoint and exited."""
    with Pipeline().start(workload, device, seed) as job:
        Pipeline().await_training(job, workload)
        # The signal comes at a random time, because the run first finishes the gradient step that is under way.
        job.keep_running(WARM_UP_S + random.Random(seed).uniform(0, _LONGEST_UPDATE_S))
        seconds = job.seconds_to_exit(signal.SIGTERM, TIMEOUT_S)
        if not any((job.folder / RUN_FOLDER / "checkpoints").glob("*.safetensors")):
            raise job.error("It left no checkpoint")
        return seconds


def _deterministic(workload: Workload) -> Workload:
    return workload.with_overrides("deterministic=true")


def _deterministic_speed(name: str) -> Metric:
    measure = partial(speed_ratio, _deterministic(WORKLOADS[name]), WORKLOADS[name])
    return Metric(f"deterministic=true on {name}", "Of the normal speed", "{:.0%}", "ratios", measure)


def _preemption(title: str, workload: Workload) -> Metric:
    return Metric(title, "Seconds", "{:.2f}", "seconds", partial(seconds_to_stop, workload))


def _tuned_speed(name: str, *initial: str) -> Metric:
    title = f"topology.autotune=true on {name}, from {' '.join(initial)}"
    measure = partial(share_of_the_best, WORKLOADS[name], initial)
    return Metric(title, "Of the best fixed topology's speed", "{:.0%}", "ratios", measure)


def _against_w1(title: str, workload: Workload) -> Metric:
    return Metric(title, "Of W1's speed", "{:.2f}x", "ratios", partial(speed_ratio, workload, scale.W1))


def _two_nodes(name: str) -> Metric:
    measure = partial(nodes.share_of_independent_runs, WORKLOADS[name])
    return Metric(f"{name} on two torchrun agents", "Of the speed of two independent runs", "{:.0%}", "ratios", measure)


def _sleepers(detail: str, slow_actors: int) -> Metric:
    title = f"{scale.SLEEPING_ACTORS} actors whose environments sleep {scale.SLEEP_S * 1000:g} ms a step{detail}"
    measure = partial(scale.share_of_what_sleep_allows, slow_actors)
    return Metric(title, "Of the rate that their sleep allows", "{:.0%}", "ratios", measure)


_USERS_W2 = WORKLOADS["W2"].with_overrides(
    "model.encoder={_target_: benchmark.users_modules.Encoder}",
    "model.memory={_target_: benchmark.users_modules.Core}",
    "+model.auxiliary.reward={_target_: benchmark.users_modules.RewardHead}",
)
_POPGYM = replace(WORKLOADS["W4"], overrides=("env=popgym", "model.hidden=[32]", "callbacks=[]"))

OWN_METRICS = {
    "U1": Metric(
        "W2 with a user's encoder, core and head",
        "Of W2's speed",
        "{:.0%}",
        "ratios",
        partial(speed_ratio, _USERS_W2, WORKLOADS["W2"]),
    ),
    "K1": Metric(
        "model=ssm on env=popgym, with rollouts of 128",
        "Of the speed of an LSTM of the same width",
        "{:.2f}x",
        "ratios",
        partial(speed_ratio, _POPGYM, _POPGYM.with_overrides("model=lstm", "model.lstm=[256]")),
    ),
    "N1": _two_nodes("W1"),
    "N2": _two_nodes("W2"),
    "N3": Metric(
        "from the loss of either of two torchrun agents on W1 until the run is past its steps",
        "Seconds",
        "{:.0f}",
        "seconds",
        partial(nodes.seconds_to_recover, scale.W1),
    ),
    "V1": _against_w1("W1 on Gymnasium's native vector CartPole", scale.W1.with_overrides("env.vector=true")),
    "A1": _against_w1("W1 with ten times the agents", scale.TEN_TIMES),
    "M1": Metric(
        "W1's memory with ten times the agents",
        "Of W1's PSS",
        "{:.2f}x",
        "ratios",
        scale.memory_of_ten_times_the_agents,
    ),
    "M2": Metric("the memory of each further actor on W1", "MiB of PSS", "{:.1f}", "mib", scale.mib_per_further_actor),
    "S1": _sleepers("", slow_actors=0),
    "S2": _sleepers(f", with one {scale.SLOWDOWN} times as slow", slow_actors=1),
    "R1": Metric(
        "the predictor's CPU time for each request on S1",
        "µs",
        "{:.0f}",
        "microseconds",
        scale.microseconds_per_request,
    ),
    "C1": Metric(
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
