"""The bound: how fast a workload could train if its stages were all the work there is.

Each stage is timed by itself, with no transport, and with a copy on every core, since cores slow each other.
Prints one JSON object, with seconds per step for each stage.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np

from pipeline.config.compose import compose
from pipeline.envs.actions import ActionCodec
from pipeline.envs.probe import probe
from pipeline.envs.singles import SingleEnvs
from pipeline.envs.vector import VectorEnvs
from pipeline.processes.cpus import usable_cpus
from pipeline.topology.planning import plan_topology
from pipeline.training.plan import make_plan

STAGES = ("environment", "prediction", "learning")
_SECONDS_PER_STAGE = 3.0

Stage = Callable[[], int]  # does some work, and gives the number of steps in it


def build_stages(overrides: list[str], stack: ExitStack) -> list[Stage]:
    """At the sizes that a run would use, with every agent in one prediction."""
    import torch

    from pipeline.accel.devices import resolve_device, tuned_torch
    from pipeline.algorithms.schedules import scheduled_rates
    from pipeline.data.ring_source import empty_batch
    from pipeline.predictor.predictor import build_pass
    from pipeline.training.assembly import build_learner, ring_shape

    config, _ = compose(overrides)
    plan, device = make_plan(config, Path.cwd()), resolve_device(config.device)
    facts = probe(plan.recipe, config.seed)
    topology = plan_topology(config, facts, usable_cpus(), device.type == "cuda")
    agents, largest = topology.groups[0][0], min(topology.agents, topology.max_batch)
    stack.enter_context(tuned_torch(threads=1))

    envs = (VectorEnvs if facts.vector else SingleEnvs)(plan.recipe, facts, agents, config.seed, stack)
    observed, codec, random = envs.reset(), ActionCodec(facts.action_space), np.random.default_rng(0)
    choices = random.integers(codec.choice_counts, size=(101, len(agents), codec.size))
    actions = itertools.cycle([(codec.batched if facts.vector else codec.each)(flat) for flat in choices])

    def step_environments() -> int:
        """Bare: without the actor's checks, copies and seeds."""
        if facts.vector:
            envs.envs[0].step(next(actions))
            return len(agents)
        for env, action in zip(envs.envs, next(actions), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(agents)

    shape = ring_shape(config, facts, rollouts=2)
    forward = build_pass(build_learner(plan, facts, device).model, shape, largest, largest, device)
    learner = build_learner(plan, facts, device)
    batch = empty_batch(shape, config.algo.sequences_per_batch, pinned=device.type == "cuda")
    batch.valid.fill_(True)
    batch.reward.normal_()
    for name, leaf, seen in zip(shape.observation_names, batch.observations, observed.leaves, strict=True):
        forward.inputs[name][:] = seen[random.integers(len(seen), size=largest)]
        leaf.copy_(torch.from_numpy(seen[random.integers(len(seen), size=leaf.shape[:2])]))

    def predict() -> int:
        forward.run(largest)
        return largest

    def learn() -> int:
        for epoch in range(config.algo.epochs):
            learner.update(batch.to(device), epoch == 0, scheduled_rates(config, 0, 0))
        return config.algo.batch_size

    return [step_environments, predict, learn]


def time_stages(overrides: list[str], together: Barrier, results: "multiprocessing.Queue[list[float]]") -> None:
    with ExitStack() as stack:
        costs = []
        for stage in build_stages(overrides, stack):
            stage()  # warm up
            together.wait(timeout=300)
            steps, started = 0, time.perf_counter()
            while (seconds := time.perf_counter() - started) < _SECONDS_PER_STAGE:
                steps += stage()
            costs.append(seconds / steps)
        results.put(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    cores, on_gpu = usable_cpus(), options.device != "cpu"
    copies = 1 if on_gpu else cores  # there is one GPU, and copies would only queue for it
    context = multiprocessing.get_context("spawn")
    together, results = context.Barrier(copies), context.Queue()
    arguments = ([*options.overrides, f"device={options.device}"], together, results)
    for _ in range(copies):
        context.Process(target=time_stages, args=arguments, daemon=True).start()
    measured = [results.get(timeout=300) for _ in range(copies)]
    environment, prediction, learning = costs = [statistics.fmean(stage) for stage in zip(*measured, strict=True)]
    bound = min(cores / environment, 1 / (prediction + learning)) if on_gpu else cores / sum(costs)
    print(json.dumps({**dict(zip(STAGES, costs, strict=True)), "cores": cores, "bound": bound}))


if __name__ == "__main__":
    main()
