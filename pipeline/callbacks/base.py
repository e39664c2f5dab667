"""The hooks of a training callback, and lists of callbacks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from pipeline.callbacks.agent import Agent, CallbackLogger, TrainingEnv
from pipeline.callbacks.flatland import adapted
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.trajectories.hooks import EpisodeCallbacks


class BaseCallback(ABC):
    """Subclasses override the hooks that start with an underscore. Only `_on_step` is required."""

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
        """They get the start, the locals, the metrics and the end through this callback."""
        return []

    def set_parent(self, parent: "BaseCallback") -> None:
        self.parent = parent

    def with_nested(self) -> "Iterator[BaseCallback]":
        yield self
        for child in self.nested_callbacks:
            yield from child.with_nested()

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        """Before any process starts: raise `ConfigError` if this callback cannot work in this run."""

    def checkpoint_state(self) -> Any:
        """What to keep across a resume: numbers, text, lists and dictionaries. None is nothing."""

    def restore_checkpoint_state(self, state: Any) -> None:
        """In a resumed run, after `_init_callback` and before `_on_training_start`."""

    def init_callback(self, agent: Agent) -> None:
        self.agent, self.training_env, self.logger = agent, agent.training_env, CallbackLogger(agent)
        self.n_calls, self.num_time_steps, self.locals, self.globals = 0, agent.num_time_steps, {}, {}
        self._init_callback()
        for child in self.nested_callbacks:
            child.init_callback(agent)

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.locals, self.globals = dict(locals_), globals_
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
        """After each gradient step. False asks training to stop; a hook that returns nothing does not."""
        self.n_calls += 1
        self.num_time_steps = self.agent.num_time_steps
        vote: bool | None = self._on_step()
        return vote is None or bool(vote)

    def collect_background(self, wait: bool = False) -> bool:
        """Take in work done in the background, with `wait` all of it. False asks training to stop."""
        return self._collect_background(wait)

    def on_rollout_end(self) -> None:
        self._on_rollout_end()

    def on_metrics(self, metrics: dict[str, float]) -> None:
        """With each row of metrics.jsonl, even while the learner waits for slow environments."""
        self._on_metrics(metrics)
        for child in self.nested_callbacks:
            child.on_metrics(metrics)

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

    def _on_training_end(self) -> None: ...


class FunctionCallback(BaseCallback):
    """A function of `(locals, globals)`, called as `_on_step`."""

    def __init__(self, function: Callable[[dict[str, Any], dict[str, Any]], bool]) -> None:
        super().__init__()
        self._function = function

    def _on_step(self) -> bool:
        return self._function(self.locals, self.globals)


class CallbackList(BaseCallback):
    """Calls every member, in order. OR stops on any vote; AND stops once each member has voted, at any time."""

    def __init__(self, callbacks: Iterable[BaseCallback | EpisodeCallbacks], stop_logic: str = "OR") -> None:
        super().__init__()
        if stop_logic not in ("OR", "AND"):
            raise ConfigError(f"stop_logic={stop_logic} is not allowed. Use OR or AND.")
        self.stop_logic = stop_logic
        self.callbacks: list[BaseCallback] = []
        self.episode_callbacks: list[EpisodeCallbacks] = []  # only carried: they run in the actors, and have no vote
        for callback in map(adapted, callbacks):
            if isinstance(callback, EpisodeCallbacks):
                self.episode_callbacks.append(callback)
            else:
                self.callbacks.append(callback)
                self.episode_callbacks += getattr(callback, "episode_callbacks", [])
        self._voters: dict[int, BaseCallback] = {}  # by identity, all that have ever asked to stop
        self._has_stopped = False

    @property
    def nested_callbacks(self) -> list[BaseCallback]:
        return self.callbacks

    def set_parent(self, parent: BaseCallback) -> None:
        """A list is no event: its members' parent is its own."""
        self.parent = parent
        for callback in self.callbacks:
            callback.set_parent(parent)

    def _init_callback(self) -> None:
        self._voters, self._has_stopped = {}, False

    def checkpoint_state(self) -> Any:
        """The votes that AND is still adding up."""
        if self.stop_logic == "AND" and not self._has_stopped:
            return [place for place, callback in enumerate(self.callbacks) if id(callback) in self._voters]
        return None

    def restore_checkpoint_state(self, state: Any) -> None:
        self._voters = {id(callback): callback for place, callback in enumerate(self.callbacks) if place in state}

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def _on_step(self) -> bool:
        return self._count([callback for callback in self.callbacks if not callback.on_step()])

    def _collect_background(self, wait: bool) -> bool:
        return self._count([callback for callback in self.callbacks if not callback.collect_background(wait)])

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()

    def first_voter(self) -> BaseCallback:
        """The callback, however deeply nested, that a stop began with."""
        voter = next(iter(self._voters.values()))
        inner = [each for each in voter.with_nested() if isinstance(each, CallbackList) and each._has_stopped]
        return inner[0].first_voter() if inner else voter

    def _count(self, votes: list[BaseCallback]) -> bool:
        self._voters |= {id(callback): callback for callback in votes}
        if self.stop_logic == "OR":
            stop = bool(votes)
        else:
            stop = bool(self.callbacks) and all(id(callback) in self._voters for callback in self.callbacks)
        self._has_stopped |= stop
        return not stop
