"""How near the tuner comes to the best of a few fixed topologies, from a poor start."""

import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from benchmark.job import PATIENCE_S, Job
from benchmark.logs import whole_lines
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.turns import freeze, speeds_in_turns, start_frozen
from benchmark.workloads import PEER_ENVS, Workload

TUNING_LIMIT_S = 120.0  # from the command's start
_CHECKPOINT_S = 10
_SHARE_OF_SECONDS = 0.2  # for each run: there are six or seven, and the target is not a matter of one per cent


class Pools(NamedTuple):
    actors: int
    predictors: int
    learner_threads: int

    def overrides(self) -> list[str]:
        return [f"topology.{name}={size}" for name, size in self._asdict().items()]

    def rivals(self) -> list["Pools"]:
        """One more or one fewer in one pool."""
        sizes = ((name, size + step) for name, size in self._asdict().items() for step in (-1, 1))
        return [self._replace(**{name: size}) for name, size in sizes if size >= 1]


def has_settled(log: Iterable[str]) -> bool:
    return any("Tuner: settled" in line for line in log)


def share_of_the_best(workload: Workload, poor: tuple[str, ...], device: str, seed: int, seconds: float) -> float:
    workload = workload.with_overrides(f"env.num_envs={PEER_ENVS[workload.name]}")  # or it could follow the actors
    # For the rivals too: the clock goes on while a run is frozen, so in turns these saves cost several per cent.
    workload = workload.with_overrides(f"recovery.checkpoint_seconds={_CHECKPOINT_S}")
    tuned = workload.with_overrides(*poor, "topology.autotune=true")
    with ExitStack() as stack:
        job = stack.enter_context(Pipeline().start(tuned, device, seed))
        settled_at = _await_tuner(job)
        reached = _pools_of(job)
        freeze(job, stack)
        # With its weights: a better policy has longer episodes, and fewer resets would flatter the older run.
        workload = workload.with_overrides(f"init_from={job.folder / RUN_FOLDER}")
        fixed, jobs = _start_fixed(workload, poor, device, seed, stack)
        if settled_at is None:
            # A tuner that is still at work would take the freezes for measurements. A fixed run stands in for it.
            tuned = workload.with_overrides(*reached.overrides(), "topology.autotune=false")
            job = start_frozen(tuned, device, seed, stack)
        speeds = speeds_in_turns({tuned: job, **jobs}, seconds * _SHARE_OF_SECONDS)

    ending = f"unsettled at {TUNING_LIMIT_S:.0f} s" if settled_at is None else f"settled in {settled_at:.0f} s"
    for label, pools, each in [(ending, reached, tuned), *(("fixed", *entry) for entry in fixed.items())]:
        line = f"{workload.name}, round {seed}, {label}, {' '.join(pools.overrides())}: {speeds[each]:,.0f} steps/s"
        print(line, file=sys.stderr)
    return speeds[tuned] / max(speeds[each] for each in fixed.values())


def _await_tuner(job: Job) -> float | None:
    """The seconds that it took to settle, if it did in time. The run then has a checkpoint."""
    run, settled_at = job.folder / RUN_FOLDER, None
    while settled_at is None and job.elapsed() < TUNING_LIMIT_S:
        job.keep_running(0.5)
        settled_at = job.elapsed() if has_settled(whole_lines(run / "train.log")) else None
    if settled_at is not None:
        job.keep_running(1.5)  # for a row of metrics with the final pools
    job.run_until(lambda: any((run / "checkpoints").glob("*.safetensors")), "save a checkpoint", PATIENCE_S, 0.5)
    return settled_at


def _start_fixed(
    workload: Workload, poor: tuple[str, ...], device: str, seed: int, stack: ExitStack
) -> tuple[dict[Pools, Workload], dict[Workload, Job]]:
    """This machine's default topology, the poor one, and the default's rivals."""
    fixed: dict[Pools, Workload] = {}
    jobs: dict[Workload, Job] = {}

    def add(*overrides: str) -> Pools:
        each = workload.with_overrides(*overrides)
        job = start_frozen(each, device, seed, stack)
        if (pools := _pools_of(job)) not in fixed:
            fixed[pools], jobs[each] = each, job
        return pools

    default = add()
    add(*poor)
    for rival in default.rivals():
        if rival not in fixed:
            add(*rival.overrides())
    return fixed, jobs


def _pools_of(job: Job) -> Pools:
    for row in map(json.loads, reversed(whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl"))):
        if row.keys() >= set(Pools._fields):
            return Pools(*(round(row[name]) for name in Pools._fields))
    raise job.error("Its metrics have no pool sizes")
