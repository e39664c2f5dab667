"""The hooks of a training callback, and lists of callbacks."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from pipeline.config.schema import Config
from pipeline.errors import ConfigError


class Agent(Protocol):
    """What a callback sees of the run."""

    @property
    def config(self) -> Config: ...

    @property
    def run_dir(self) -> Path: ...

    @property
    def model(self) -> Any:
        """The learner's `nn.Module`."""

    @property
    def num_time_steps(self) -> int: ...

    def save(self, path: str | Path) -> Path:
        """Write a checkpoint."""


class BaseCallback(ABC):
    """Subclasses override the hooks that start with an underscore. Only `_on_step` is required."""

    # Defaults on the class, so that a subclass need not call `__init__`.
    agent: Agent
    locals: dict[str, Any]
    globals: dict[str, Any]
    parent: "BaseCallback | None" = None
    logger = logging.getLogger("pipeline.callbacks")
    verbose = 0
    n_calls = 0
    num_time_steps = 0

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose

    def init_callback(self, agent: Agent) -> None:
        self.agent = agent
        self._init_callback()

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.locals, self.globals = dict(locals_), globals_
        self.num_time_steps = self.agent.num_time_steps
        self._on_training_start()

    def on_rollout_start(self) -> None:
        self._on_rollout_start()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        self.locals.update(locals_)

    def on_step(self) -> bool:
        """After each gradient step. False asks training to stop; a hook that returns nothing does not."""
        self.n_calls += 1
        self.num_time_steps = self.agent.num_time_steps
        vote: bool | None = self._on_step()
        return vote is None or bool(vote)

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_metrics(self, metrics: dict[str, float]) -> None:
        """With each row of metrics.jsonl, even while the learner waits for slow environments."""
        self._on_metrics(metrics)

    def on_training_end(self) -> None:
        self._on_training_end()

    def _init_callback(self) -> None: ...

    def _on_training_start(self) -> None: ...

    def _on_rollout_start(self) -> None: ...

    @abstractmethod
    def _on_step(self) -> bool: ...

    def _on_rollout_end(self) -> None: ...

    def _on_metrics(self, metrics: dict[str, float]) -> None: ...

    def _on_training_end(self) -> None: ...


class CallbackList(BaseCallback):
    """Calls every member, in order. OR stops on any vote; AND stops once each member has voted, at any time."""

    def __init__(self, callbacks: Iterable[BaseCallback], stop_logic: str = "OR") -> None:
        super().__init__()
        if stop_logic not in ("OR", "AND"):
            raise ConfigError(f"stop_logic={stop_logic} is not allowed. Use OR or AND.")
        self.callbacks, self.stop_logic = list(callbacks), stop_logic
        self.voters: list[BaseCallback] = []  # those that have asked to stop

    def _init_callback(self) -> None:
        self.voters = []
        for callback in self.callbacks:
            callback.parent = self.parent
            callback.init_callback(self.agent)

    def _on_training_start(self) -> None:
        for callback in self.callbacks:
            callback.on_training_start(self.locals, self.globals)

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        super().update_locals(locals_)
        for callback in self.callbacks:
            callback.update_locals(locals_)

    def _on_step(self) -> bool:
        votes = [callback for callback in self.callbacks if not callback.on_step()]
        if self.stop_logic == "OR":
            self.voters = votes
            return not votes
        self.voters = [callback for callback in self.callbacks if callback in votes or callback in self.voters]
        return not self.callbacks or len(self.voters) < len(self.callbacks)

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        for callback in self.callbacks:
            callback.on_metrics(metrics)

    def _on_training_end(self) -> None:
        with ExitStack() as stack:  # each gets to clean up, even if one before it raises
            for callback in reversed(self.callbacks):
                stack.callback(callback.on_training_end)
