"""The hooks of a training callback, and lists of callbacks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pipeline.callbacks.agent import Agent, CallbackLogger, TrainingEnv
from pipeline.callbacks.flatland import adapt_flatland
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.trajectories.hooks import EpisodeCallbacks


class BaseCallback(ABC):
    """A training callback. Subclasses override the hooks that start with an underscore, and must have `_on_step`."""

    # Defaults on the class, so that a subclass need not call `__init__`.
    agent: Agent
    training_env: TrainingEnv
    logger: CallbackLogger
    locals: dict[str, Any]
    globals: dict[str, Any]
    parent: "BaseCallback | None" = None
    verbose = 0
    n_calls = 0
    num_time_steps = 0

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose

    @property
    def nested_callbacks(self) -> "list[BaseCallback]":
        """The callbacks inside this one, to which it passes on the start, the locals, the metrics and the end."""
        return []

    def set_parent(self, parent: "BaseCallback") -> None:
        self.parent = parent

    def with_nested(self) -> "Iterator[BaseCallback]":
        """Yield this callback, and then all that are inside it, at any depth."""
        yield self
        for child in self.nested_callbacks:
            yield from child.with_nested()

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        """Raise `ConfigError` if this callback cannot work in this run. It is called before any process starts."""

    def checkpoint_state(self) -> Any:
        """Return what to keep across a resume, as numbers, text, lists and dictionaries, or None for nothing."""

    def restore_checkpoint_state(self, state: Any) -> None:
        """Take back what `checkpoint_state` returned. It is called between `_init_callback` and the start."""

    def init_callback(self, agent: Agent) -> None:
        self.agent = agent
        self.training_env = agent.training_env
        self.logger = CallbackLogger(agent)
        self.n_calls = 0
        self.num_time_steps = agent.num_time_steps
        self.locals = {}
        self.globals = {}
        self._init_callback()
        for child in self.nested_callbacks:
            child.init_callback(agent)

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.locals = dict(locals_)
        self.globals = globals_
        self._on_training_start()
        for child in self.nested_callbacks:
            child.on_training_start(locals_, globals_)

    def on_rollout_start(self) -> None:
        self._on_rollout_start()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        self.locals.update(locals_)
        self.num_time_steps = self.agent.num_time_steps  # here too, for a child that is seldom triggered
        for child in self.nested_callbacks:
            child.update_locals(locals_)

    def on_step(self) -> bool:
        """Run `_on_step`, after each gradient step. Return False if it asks training to stop, which None does not."""
        self.n_calls += 1
        self.num_time_steps = self.agent.num_time_steps
        vote: bool | None = self._on_step()
        return vote is None or bool(vote)

    def collect_background(self, wait: bool = False) -> bool:
        """Take in the background work that is done, or with `wait` all of it. Return False to stop training."""
        return self._collect_background(wait)

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_metrics(self, metrics: dict[str, float]) -> None:
        """Pass on a row of metrics.jsonl. Rows come even while the learner waits for slow environments."""
        self._on_metrics(metrics)
        for child in self.nested_callbacks:
            child.on_metrics(metrics)

    def on_video(self, path: Path, steps: int) -> None:
        """Pass on a GIF of the policy as it was at those steps."""
        self._on_video(path, steps)
        for child in self.nested_callbacks:
            child.on_video(path, steps)

    def on_training_end(self) -> None:
        with ExitStack() as stack:  # each gets to clean up, even if one before it raises
            for child in reversed(self.nested_callbacks):
                stack.callback(child.on_training_end)
            self._on_training_end()

    def _link_to_others(self, callbacks: "list[BaseCallback]") -> None:
        """Find the callbacks that this one works with. It is given all of the run's, before `check_before_run`."""

    def _init_callback(self) -> None: ...

    def _on_training_start(self) -> None: ...

    def _on_rollout_start(self) -> None: ...

    @abstractmethod
    def _on_step(self) -> bool: ...

    def _collect_background(self, wait: bool) -> bool:
        return True

    def _on_rollout_end(self) -> None: ...

    def _on_metrics(self, metrics: dict[str, float]) -> None: ...

    def _on_video(self, path: Path, steps: int) -> None: ...

    def _on_training_end(self) -> None: ...


class FunctionCallback(BaseCallback):
    """A callback that calls a function of `(locals, globals)` as its `_on_step`."""

    def __init__(self, function: Callable[[dict[str, Any], dict[str, Any]], bool]) -> None:
        super().__init__()
        self._function = function

    def _on_step(self) -> bool:
        return self._function(self.locals, self.globals)


class CallbackList(BaseCallback):
    """A callback that calls each of its members, in order.

    A member votes to stop by returning False. With `stop_logic="OR"` any vote stops training. With "AND", training
    stops once each member has voted, at any time.
    """

    def __init__(self, callbacks: Iterable[BaseCallback | EpisodeCallbacks], stop_logic: str = "OR") -> None:
        super().__init__()
        if stop_logic not in ("OR", "AND"):
            raise ConfigError(f"stop_logic={stop_logic} is not allowed. Use OR or AND.")
        self.stop_logic = stop_logic
        self.callbacks: list[BaseCallback] = []
        self.episode_callbacks: list[EpisodeCallbacks] = []  # they run in the actors, and have no vote
        for callback in map(adapt_flatland, callbacks):
            if isinstance(callback, EpisodeCallbacks):
                self.episode_callbacks.append(callback)
            else:
                self.callbacks.append(callback)
                self.episode_callbacks += getattr(callback, "episode_callbacks", [])
        self._voters: dict[int, BaseCallback] = {}  # the members that have ever voted to stop, by their id()
        self._has_stopped = False

    @property
    def nested_callbacks(self) -> list[BaseCallback]:
        return self.callbacks

    def set_parent(self, parent: BaseCallback) -> None:
        """Give the members the list's own parent, because a list is not an event."""
        self.parent = parent
        for callback in self.callbacks:
            callback.set_parent(parent)

    def _init_callback(self) -> None:
        self._voters = {}
        self._has_stopped = False

    def checkpoint_state(self) -> Any:
        """Return the indices of the members that have voted, while AND is still waiting for the rest."""
        if self.stop_logic == "AND" and not self._has_stopped:
            return [index for index, callback in enumerate(self.callbacks) if id(callback) in self._voters]
        return None

    def restore_checkpoint_state(self, state: Any) -> None:
        self._voters = {id(callback): callback for index, callback in enumerate(self.callbacks) if index in state}

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def _on_step(self) -> bool:
        return self._tally([callback for callback in self.callbacks if not callback.on_step()])

    def _collect_background(self, wait: bool) -> bool:
        return self._tally([callback for callback in self.callbacks if not callback.collect_background(wait)])

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()

    def first_voter(self) -> BaseCallback:
        """Return the callback, however deeply nested, whose vote began the stop."""
        voter = next(iter(self._voters.values()))
        inner = [each for each in voter.with_nested() if isinstance(each, CallbackList) and each._has_stopped]
        return inner[0].first_voter() if inner else voter

    def _tally(self, votes: list[BaseCallback]) -> bool:
        """Add new votes to stop, and return whether training goes on."""
        self._voters |= {id(callback): callback for callback in votes}
        if self.stop_logic == "OR":
            stop = bool(votes)
        else:
            stop = bool(self.callbacks) and all(id(callback) in self._voters for callback in self.callbacks)
        if stop:
            self._has_stopped = True
        return not stop
