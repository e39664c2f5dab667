"""The run as its callbacks see it."""

from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.envs.calls import EVERYONE, EnvCall
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.evaluator import EvaluatorJob
from pipeline.selfplay.fit import require_fit
from pipeline.training.assembly import Assembly
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.rank_sync import Leader
from pipeline.transport.gauges import create_gauges
from pipeline.transport.ring import CARRY, LINE_UP

Indices = int | Sequence[int] | None


class RemoteEnvs:
    """The environments of all ranks."""

    def __init__(self, leader: Leader) -> None:
        self._leader = leader
        self.parallel_env_num = self.num_envs = sum(leader.send_on(lambda parts: parts.topology.envs))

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
        agents: Container[int] = EVERYONE if indices is None else frozenset(chosen)
        answers = self._leader.send_on(lambda parts: parts.calls.make(call, agents))
        results = {index: result for answer in answers for index, result in answer.items()}
        return [results[index] for index in chosen]


class RunningAgent:
    def __init__(
        self, parts: Assembly, leader: Leader, logbook: MetricsLog, saver: Checkpointer, run_dir: Path
    ) -> None:
        self.config, self.run_dir, self.model = parts.config, run_dir, parts.learner.model
        self.training_env = RemoteEnvs(leader)
        self.resumes_between_rounds = parts.config.deterministic
        self._parts, self._leader, self._logbook, self._saver = parts, leader, logbook, saver
        self._evaluators = 0

    @property
    def num_time_steps(self) -> int:
        return self._parts.learner.steps

    @property
    def num_episodes(self) -> int:
        return self._logbook.episodes.count

    @property
    def seconds(self) -> float:
        return self._logbook.seconds

    def save(self, path: str | Path) -> Path:
        self._saver.save(Path(path))
        return Path(path)

    def save_policy(self, path: str | Path) -> Path:
        self._saver.save_policy(Path(path))
        return Path(path)

    def check_opponent(self, path: Path) -> None:
        require_fit(path, self.model)

    def seat_opponents(self, numbers: Sequence[int]) -> None:
        self._leader.send_on(partial(_seat_opponents, list(numbers)))

    def opponents_in_play(self) -> set[int]:
        return set().union(*self._leader.send_on(_opponents_in_play)) - {0}

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        self._logbook.record(values, now)

    def start_evaluator(self, recipe: Recipe, episodes: int, sample: bool, render: bool) -> Callable[[Path], Future]:
        parts, number = self._parts, self._evaluators
        self._evaluators += 1
        doorbell, (gauge,) = parts.site.arena.semaphore(), create_gauges(parts.site.arena, 1)
        index, extensions = self.training_env.num_envs + number, self.model.spec.extensions
        job = EvaluatorJob(recipe, parts.facts, index, extensions, episodes, sample, render, doorbell, gauge)
        parts.watch.crew.assign("evaluator", number, job)
        return lambda checkpoint: parts.watch.crew.ask("evaluator", number, checkpoint)

    def wait_for(self, future: Future) -> Any:
        self._parts.watch.until(future.done)
        return future.result()


def _seat_opponents(numbers: list[int], parts: Assembly) -> None:
    for lane in parts.feed.lanes:
        lane.ring.arrays["line_up"][:] = np.resize(numbers, LINE_UP)


def _opponents_in_play(parts: Assembly) -> set[int]:
    arrays = [lane.ring.arrays for lane in parts.feed.lanes]
    return {number for each in arrays for number in (*each["line_up"].tolist(), *each[CARRY + "player"][-1].tolist())}
