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
from typing import Any

import numpy as np

from pipeline.actor.layout import ring_layout
from pipeline.actor.seating import Seating
from pipeline.config.compose import compose
from pipeline.envs.actions import ActionCodec
from pipeline.envs.games import GameEnvs
from pipeline.envs.kinds import build_group
from pipeline.envs.probe import EnvFacts, probe
from pipeline.models.layout import observation_fields
from pipeline.processes.cpus import usable_cpus
from pipeline.ranks.collective import Collective
from pipeline.topology.planning import OnGpu, plan_topology
from pipeline.training.run import Run

STAGES = ("environment", "prediction", "learning")
_SECONDS_PER_STAGE = 3.0

Stage = Callable[[], int]  # does some work, and gives the number of steps in it


def _group_stage(envs: Any, facts: EnvFacts, random: np.random.Generator) -> tuple[Stage, list[np.ndarray]]:
    """Return the stage that steps bare environments, without the actor's checks, and some observations by leaf."""
    observed = envs.reset()
    codec = ActionCodec(facts.action_space)
    choices = random.integers(codec.choice_counts, size=(101, len(envs.numbers), codec.size))
    actions = itertools.cycle([codec.batched(flat) if facts.vector else codec.each(flat) for flat in choices])

    def step() -> int:
        if facts.vector:
            envs.envs[0].step(next(actions))
            return len(envs.numbers)
        for env, action in zip(envs.envs, next(actions), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(envs.numbers)

    return step, observed.leaves


def _game_stage(games: Any, facts: EnvFacts, random: np.random.Generator) -> tuple[Stage, list[np.ndarray]]:
    """Do the same for parallel games whose agents share one discrete action space, and all act in each step."""
    bare = [game.env for game in games.envs]
    observed = [observation for env in bare for observation in env.reset()[0].values()]
    choices = random.integers(ActionCodec(facts.action_space).choice_counts, size=(101, len(facts.names))).tolist()
    actions = itertools.cycle([dict(zip(facts.names, own, strict=True)) for own in choices])

    def step() -> int:
        for env in bare:
            env.step(next(actions))
            if not env.agents:
                env.reset()
        return len(observed)

    return step, games.codecs[0].observations.stack(observed)


def build_stages(overrides: list[str], stack: ExitStack) -> list[Stage]:
    """Build the stages at the sizes that a run would use, with every agent in one prediction."""
    import torch

    from pipeline.accel.devices import resolve_device, tuned_torch
    from pipeline.accel.recording import RECORDERS
    from pipeline.algorithms.on_policy import OnPolicy
    from pipeline.algorithms.schedules import scheduled_rates
    from pipeline.data.round_buffer import RoundBuffer
    from pipeline.predictor.network import Network, NetworkSpec

    config, _ = compose(overrides)
    run = Run(config, Path.cwd())
    device = resolve_device(config.device)
    facts = probe(run.recipe, config.seed)
    topology = plan_topology(config, facts, usable_cpus(), OnGpu(device.type == "cuda", device.type == "cuda"))
    agents = topology.groups[0][0]
    largest = min(topology.agents, topology.max_batch)
    stack.enter_context(tuned_torch(threads=1))

    envs = build_group(run.recipe, facts, agents, config.seed, stack)
    random = np.random.default_rng(0)
    step_environments, observed = (_game_stage if isinstance(envs, GameEnvs) else _group_stage)(envs, facts, random)

    algorithm = run.build_algorithm(facts, device, Collective())
    assert isinstance(algorithm, OnPolicy)
    algorithm.use_graphs(RECORDERS[device.type])
    layout = ring_layout(config, facts, algorithm.model.layout, Seating(), rollouts=2)
    spec = NetworkSpec(algorithm.model.spec, device, config.bf16, accelerate=True)
    forward = Network(spec, layout, largest, largest).forward
    sequences = config.algo.sequences_per_batch
    batch = RoundBuffer(layout, sequences, facts.spare_rows, [], pinned=device.type == "cuda").batch
    updates = itertools.count()
    batch.valid.fill_(True)
    batch.reward.normal_()
    for name, leaf, seen in zip(observation_fields(layout.inputs), batch.observations, observed, strict=True):
        forward.inputs[name][:] = seen[random.integers(len(seen), size=largest)]
        leaf.copy_(torch.from_numpy(seen[random.integers(len(seen), size=leaf.shape[:2])]))

    def predict() -> int:
        forward.run(largest)
        return largest

    def learn() -> int:
        for epoch in range(config.algo.epochs):
            rates = scheduled_rates(config, 0, 0)
            number = next(updates)
            metrics = algorithm.read(algorithm.backward(batch.to(device), epoch == 0, rates.entropy_coef, number))
            algorithm.descent.apply(metrics["grad_norm"], rates.lr, number)
        return config.algo.batch_size

    return [step_environments, predict, learn]


def time_stages(overrides: list[str], together: Barrier, results: "multiprocessing.Queue[list[float]]") -> None:
    with ExitStack() as stack:
        costs = []
        for stage in build_stages(overrides, stack):
            stage()  # warm up
            together.wait(timeout=300)
            steps = 0
            started = time.perf_counter()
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
    cores = usable_cpus()
    on_gpu = options.device != "cpu"
    copies = 1 if on_gpu else cores  # there is one GPU, and copies would only queue for it
    context = multiprocessing.get_context("spawn")
    together = context.Barrier(copies)
    results = context.Queue()
    arguments = ([*options.overrides, f"device={options.device}"], together, results)
    for _ in range(copies):
        context.Process(target=time_stages, args=arguments, daemon=True).start()
    measured = [results.get(timeout=300) for _ in range(copies)]
    costs = [statistics.fmean(stage) for stage in zip(*measured, strict=True)]
    environment, prediction, learning = costs
    bound = min(cores / environment, 1 / (prediction + learning)) if on_gpu else cores / sum(costs)
    print(json.dumps({**dict(zip(STAGES, costs, strict=True)), "cores": cores, "bound": bound}))


if __name__ == "__main__":
    main()
