"""The run as its callbacks see it."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.schema import MAX_EPISODE_STEPS
from pipeline.envs.calls import EVERYONE, EnvCall
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.evaluator import EvaluatorJob
from pipeline.runs.identity import RunIdentity
from pipeline.selfplay.fit import require_fit
from pipeline.selfplay.seating import line_ups, opponents_in_play
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.live_settings import LiveSettings
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.policies import Policies
from pipeline.training.waiter import Waiter
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import create_gauges
from pipeline.transport.ring import Ring

Indices = int | Sequence[int] | None


class RemoteEnvs:
    """The environments of all ranks, as `callbacks.agent.TrainingEnv` describes them."""

    def __init__(self, count: int, call_on_ranks: Callable[[EnvCall, Container[int]], list[dict[int, Any]]]) -> None:
        self.parallel_env_num = count
        self.num_envs = count
        self._call_on_ranks = call_on_ranks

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
        answers = self._call_on_ranks(call, EVERYONE if indices is None else frozenset(chosen))
        results = {index: result for answer in answers for index, result in answer.items()}
        return [results[index] for index in chosen]


class RunningAgent:
    """The implementation of `callbacks.agent.Agent`."""

    def __init__(
        self,
        *,
        settings: LiveSettings,
        run_dir: Path,
        identity: RunIdentity,
        policies: Policies,
        training_env: RemoteEnvs,
        metrics: MetricsLog,
        checkpointer: Checkpointer,
        waiter: Waiter,
        arena: Arena,
        visit_rings: Callable[[Callable[[list[Ring]], Any]], list[Any]],  # calls a function with each rank's rings
        share: Callable[[str, np.ndarray], object],  # calls `RunMode.share` on each rank
        on_video: Callable[[Path, int], None],
    ) -> None:
        self.config = settings.live
        self.run_dir = run_dir
        self.identity = identity
        self._policies = policies
        self.model = policies.lead.algorithm.model
        self.models = {policy.role: policy.algorithm.model for policy in policies}
        self.training_env = training_env
        self.resumes_between_rounds = checkpointer.resumes_between_rounds
        self._metrics = metrics
        self._checkpointer = checkpointer
        self._waiter = waiter
        self._arena = arena
        self._visit_rings = visit_rings
        self._share = share
        self._on_video = on_video
        self._evaluators = 0

    @property
    def num_time_steps(self) -> int:
        return self._metrics.steps

    @property
    def num_episodes(self) -> int:
        return self._metrics.episodes.count

    @property
    def seconds(self) -> float:
        return self._metrics.seconds

    def save(self, path: str | Path) -> Path:
        self._checkpointer.save(Path(path))
        return Path(path)

    def save_policy(self, path: str | Path, roles: Collection[str | None] | None = None) -> Path:
        self._checkpointer.save_policy(Path(path), roles)
        return Path(path)

    def discard_checkpoint(self, path: Path) -> bool:
        return self._checkpointer.discard(path)

    def check_opponent(self, path: Path, roles: Collection[str | None] | None = None) -> None:
        chosen = [policy for policy in self._policies if roles is None or policy.role in roles]
        require_fit(path, {each.role: (each.algorithm.model, each.settings.launched.model) for each in chosen})

    def seat_opponents(self, numbers: Sequence[int], side: int | None = None) -> None:
        for name, values in line_ups(numbers, side).items():
            self._share(name, values)

    def opponents_in_play(self) -> set[int]:
        return set().union(*self._visit_rings(opponents_in_play))

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        self._metrics.record(values, now)

    def record_video(self, path: str | Path, steps: int | None = None) -> None:
        if Path(path).suffix.lower() != ".gif" or not Path(path).is_file():
            raise ConfigError(f"record_video() got {path}, which is not a GIF file. TensorBoard plays no other format.")
        self._on_video(Path(path), self.num_time_steps if steps is None else steps)

    def start_evaluator(
        self, recipe: Recipe, episodes: int, sample: bool, render: bool, max_steps: int = MAX_EPISODE_STEPS
    ) -> Callable[[Path], Future]:
        number = self._evaluators
        self._evaluators += 1
        (gauge,) = create_gauges(self._arena, 1)
        job = EvaluatorJob(
            recipe=recipe,
            models={role: model.spec for role, model in self.models.items()},
            env_index=self.training_env.num_envs + number,
            episodes=episodes,
            sample=sample,
            render=render,
            max_steps=max_steps,
            doorbell=self._arena.semaphore(),
            gauge=gauge,
        )
        self._waiter.pool.assign("evaluator", number, job)
        return partial(self._waiter.pool.ask, "evaluator", number)

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        self._waiter.until(is_done)

    def wait_for(self, future: Future) -> Any:
        self._waiter.until(future.done)
        return future.result()
