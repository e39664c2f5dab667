"""What a training callback sees of the run."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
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
        """The learner's `nn.Module`. With several roles, it is that of the first one that is trained."""

    @property
    def models(self) -> Mapping[str | None, Any]:
        """Each role's `nn.Module`. A run without roles has one, under None."""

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

    def save_policy(self, path: str | Path, roles: Collection[str | None] | None = None) -> Path:
        """Write the weights of some roles or of all, which cannot be resumed from, and return the path."""

    def discard_checkpoint(self, path: Path) -> bool:
        """Delete a checkpoint. If it is the newest that the run could go on from, keep it and return False."""

    def check_opponent(self, path: Path, roles: Collection[str | None] | None = None) -> None:
        """Raise `ConfigError` unless that checkpoint fits those roles' networks. Any thread may call it."""

    def seat_opponents(self, numbers: Sequence[int], side: int | None = None) -> None:
        """Set the one to four opponents, by their numbers in the pool, that play a side or both in new games."""

    def opponents_in_play(self) -> set[int]:
        """Return the numbers of the opponents that are seated, or in a game under way."""

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        """Add values to the next row of metrics, or with `now` write them at once, in a row of their own."""

    def record_video(self, path: str | Path, steps: int | None = None) -> None:
        """Send a GIF to TensorBoard and W&B, at these steps or at the present ones."""

    def start_evaluator(
        self, recipe: Recipe, episodes: int, sample: bool, render: bool, max_steps: int = MAX_EPISODE_STEPS
    ) -> Callable[[Path], Future]:
        """Start an evaluator, and return a function that submits a checkpoint to it. They are scored in order."""

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        """Wait until a function returns True. A signal or a dead worker ends the wait."""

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
