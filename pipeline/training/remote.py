"""What callbacks ask of other processes: calls on the running environments, and evaluations."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.envs.calls import EnvCall
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.models.spec import EncoderFactory
from pipeline.training.watch import Watch
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import create_gauges
from pipeline.workers.evaluator import EvaluatorJob
from pipeline.workers.topology import Topology

Indices = int | Sequence[int] | None


class RemoteEnvs:
    """An actor makes a call between two steps of its environments."""

    def __init__(self, topology: Topology, watch: Watch) -> None:
        self._actors, self._watch = topology.actors, watch
        self.parallel_env_num = self.num_envs = topology.agents

    def env_method(self, name: str, *args: Any, indices: Indices = None, **kwargs: Any) -> list[Any]:
        return self._make(EnvCall("method", name, args, kwargs), indices)

    def get_attr(self, name: str, indices: Indices = None) -> list[Any]:
        return self._make(EnvCall("get", name, (), {}), indices)

    def set_attr(self, name: str, value: Any, indices: Indices = None) -> None:
        self._make(EnvCall("set", name, (value,), {}), indices)

    def _make(self, call: EnvCall, indices: Indices) -> list[Any]:
        everyone = range(self.parallel_env_num)
        chosen = list(everyone) if indices is None else np.ravel(indices).tolist()
        if not all(index in everyone for index in chosen):
            raise ConfigError(f"indices={indices} is not allowed. The environments are 0 to {everyone[-1]}.")
        answers = [self._watch.crew.ask("actor", number, (call, set(chosen))) for number in range(self._actors)]
        self._watch.until(lambda: all(answer.done() for answer in answers))
        results = {index: result for answer in answers for index, result in answer.result().items()}
        return [results[index] for index in chosen]


class Evaluators:
    def __init__(self, topology: Topology, watch: Watch, arena: Arena, encoder: EncoderFactory | None) -> None:
        self._first_index, self._crew, self._arena, self._encoder = topology.agents, watch.crew, arena, encoder
        self._started = 0

    def start(
        self, recipe: Recipe, facts: EnvFacts, episodes: int, sample: bool, render: bool
    ) -> Callable[[Path], Future]:
        number, arena = self._started, self._arena
        self._started += 1
        doorbell, (gauge,) = arena.semaphore(), create_gauges(arena, 1)
        index = self._first_index + number
        job = EvaluatorJob(recipe, facts, index, self._encoder, episodes, sample, render, doorbell, gauge)
        self._crew.assign("evaluator", number, job)
        return partial(self._crew.ask, "evaluator", number)
