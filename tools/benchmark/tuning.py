"""How near the tuner comes to the best of a few fixed topologies, from a poor start."""

import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from benchmark.job import TIMEOUT_S, Job
from benchmark.logs import whole_lines
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.turns import speeds_in_turns, start_suspended, suspend
from benchmark.workloads import PEER_ENVS, Workload

TUNING_LIMIT_S = 120.0  # from the command's start
_CHECKPOINT_S = 10
_SHARE_OF_SECONDS = 0.2  # each run gets this share of --seconds, because six or seven are compared


class PoolSizes(NamedTuple):
    """The three sizes that the tuner changes."""

    actors: int
    predictors: int
    learner_threads: int

    def overrides(self) -> list[str]:
        return [f"topology.{name}={size}" for name, size in self._asdict().items()]

    def neighbours(self) -> list["PoolSizes"]:
        """Return the sizes that have one more or one fewer in a single pool."""
        sizes = ((name, size + step) for name, size in self._asdict().items() for step in (-1, 1))
        return [self._replace(**{name: size}) for name, size in sizes if size >= 1]


def has_settled(log: Iterable[str]) -> bool:
    return any("Tuner: settled" in line for line in log)


def share_of_the_best(workload: Workload, initial: tuple[str, ...], device: str, seed: int, seconds: float) -> float:
    """Return the speed that the tuner reaches from the overrides `initial`, as a share of the best fixed topology's."""
    # The number of environments is fixed, because it could otherwise follow the number of actors.
    workload = workload.with_overrides(f"env.num_envs={PEER_ENVS[workload.name]}")
    # The fixed runs save as often. The clock goes on while a run is suspended, so these saves cost several per cent.
    workload = workload.with_overrides(f"recovery.checkpoint_seconds={_CHECKPOINT_S}")
    tuned = workload.with_overrides(*initial, "topology.autotune=true")
    with ExitStack() as stack:
        job = stack.enter_context(Pipeline().start(tuned, device, seed))
        settled_at = _await_tuner(job)
        reached = _pool_sizes_of(job)
        suspend(job, stack)
        # The fixed runs start from the tuned run's weights, because a better policy has fewer resets and runs faster.
        workload = workload.with_overrides(f"init_from={job.folder / RUN_FOLDER}")
        fixed, jobs = _start_fixed(workload, initial, device, seed, stack)
        if settled_at is None:
            # A tuner that is still at work would measure the suspensions, so a fixed run of its sizes replaces it.
            tuned = workload.with_overrides(*reached.overrides(), "topology.autotune=false")
            job = start_suspended(tuned, device, seed, stack)
        speeds = speeds_in_turns({tuned: job, **jobs}, seconds * _SHARE_OF_SECONDS)

    ending = f"unsettled at {TUNING_LIMIT_S:.0f} s" if settled_at is None else f"settled in {settled_at:.0f} s"
    _print_speed(f"{workload.name}, round {seed}, {ending}", reached, speeds[tuned])
    for sizes, fixed_workload in fixed.items():
        _print_speed(f"{workload.name}, round {seed}, fixed", sizes, speeds[fixed_workload])
    return speeds[tuned] / max(speeds[fixed_workload] for fixed_workload in fixed.values())


def _print_speed(label: str, sizes: PoolSizes, steps_per_second: float) -> None:
    print(f"{label}, {' '.join(sizes.overrides())}: {steps_per_second:,.0f} steps/s", file=sys.stderr)


def _await_tuner(job: Job) -> float | None:
    """Wait for the tuner and for a checkpoint. Return the seconds that the tuner took, or None if it did not settle."""
    run_dir = job.folder / RUN_FOLDER
    settled_at = None
    while settled_at is None and job.elapsed() < TUNING_LIMIT_S:
        job.keep_running(0.5)
        if has_settled(whole_lines(run_dir / "train.log")):
            settled_at = job.elapsed()
    if settled_at is not None:
        job.keep_running(1.5)  # so that a row of metrics has the final sizes
    job.run_until(lambda: any((run_dir / "checkpoints").glob("*.safetensors")), "save a checkpoint", TIMEOUT_S, 0.5)
    return settled_at


def _start_fixed(
    workload: Workload, initial: tuple[str, ...], device: str, seed: int, stack: ExitStack
) -> tuple[dict[PoolSizes, Workload], dict[Workload, Job]]:
    """Start suspended runs of this machine's default topology, its neighbours and the tuner's initial topology."""
    fixed: dict[PoolSizes, Workload] = {}
    jobs: dict[Workload, Job] = {}

    def add(*overrides: str) -> PoolSizes:
        fixed_workload = workload.with_overrides(*overrides)
        job = start_suspended(fixed_workload, device, seed, stack)
        sizes = _pool_sizes_of(job)
        if sizes not in fixed:
            fixed[sizes] = fixed_workload
            jobs[fixed_workload] = job
        return sizes

    default = add()
    add(*initial)
    for neighbour in default.neighbours():
        if neighbour not in fixed:
            add(*neighbour.overrides())
    return fixed, jobs


def _pool_sizes_of(job: Job) -> PoolSizes:
    """Return the sizes in the latest row of metrics that has them."""
    for row in map(json.loads, reversed(whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl"))):
        if row.keys() >= set(PoolSizes._fields):
            return PoolSizes(**{name: round(row[name]) for name in PoolSizes._fields})
    raise job.error("Its metrics have no pool sizes")
