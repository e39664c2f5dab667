"""What a training callback sees of the run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from pipeline.config.schema import MAX_EPISODE_STEPS, Config
from pipeline.envs.recipe import Recipe
from pipeline.runs.identity import RunIdentity


class TrainingEnv(Protocol):
    """The running environments. Each method waits for them, and returns one result per environment."""

    @property
    def parallel_env_num(self) -> int: ...

    def env_method(self, name: str, *args: Any, indices: int | Sequence[int] | None = None, **kwargs: Any) -> list: ...

    def get_attr(self, name: str, indices: int | Sequence[int] | None = None) -> list: ...

    def set_attr(self, name: str, value: Any, indices: int | Sequence[int] | None = None) -> None: ...


class Agent(Protocol):
    """The run in progress, which a callback has as `self.agent`."""

    @property
    def config(self) -> Config: ...

    @property
    def run_dir(self) -> Path: ...

    @property
    def identity(self) -> RunIdentity:
        """What tells this run's files from those that another run has written to the same path."""

    @property
    def model(self) -> Any:
        """The learner's `nn.Module`."""

    @property
    def num_time_steps(self) -> int: ...

    @property
    def num_episodes(self) -> int: ...

    @property
    def training_env(self) -> TrainingEnv: ...

    @property
    def resumes_between_rounds(self) -> bool:
        """Whether a checkpoint can be resumed from only once the round in which it was written has ended."""

    def save(self, path: str | Path) -> Path:
        """Write a checkpoint, and return its path."""

    def save_policy(self, path: str | Path) -> Path:
        """Write a checkpoint without the optimiser, which cannot be resumed from, and return its path."""

    def discard_checkpoint(self, path: Path) -> bool:
        """Delete a checkpoint. If it is the newest that the run could go on from, keep it and return False."""

    def check_opponent(self, path: Path) -> None:
        """Raise `ConfigError` unless that checkpoint fits this run's network. Any thread may call it."""

    def seat_opponents(self, numbers: Sequence[int]) -> None:
        """Set the one to four opponents, by their numbers in the pool, that new games of self-play draw from."""

    def opponents_in_play(self) -> set[int]:
        """Return the numbers of the opponents that are seated, or in a game under way."""

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        """Add values to the next row of metrics, or with `now` write them at once, in a row of their own."""

    def start_evaluator(
        self, recipe: Recipe, episodes: int, sample: bool, render: bool, max_steps: int = MAX_EPISODE_STEPS
    ) -> Callable[[Path], Future]:
        """Start an evaluator, and return a function that submits a checkpoint to it. They are scored in order."""

    def wait_for(self, future: Future) -> Any:
        """Wait for a future, and return its result. A signal or a dead worker ends the wait."""


class CallbackLogger(logging.LoggerAdapter):
    """A logger that also records metrics, with the method names of Stable-Baselines3 and of OpenRL."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(logging.getLogger("pipeline.callbacks"), {})
        self._agent = agent

    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        return msg, kwargs  # the adapter's own would drop `extra`

    def record(self, key: str, value: float) -> None:
        self._agent.record({key: value})

    def log_info(self, infos: Mapping[str, float], step: int | None = None) -> None:
        """Add values to the next row of metrics. `step` is ignored."""
        self._agent.record(infos)
