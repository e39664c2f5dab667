"""Callbacks that trigger others, and the clock that says when one is due."""

from typing import Any

from pipeline.callbacks.base import BaseCallback, CallbackList
from pipeline.callbacks.factory import CallbackFactory
from pipeline.config.arguments import whole_number
from pipeline.errors import ConfigError


class Every:
    """Says when a callback is due. It counts total steps, or, for a callback nested in an event, its triggers.

    Create it in `_init_callback`, where a resumed run's steps are known.
    """

    def __init__(self, frequency: int, callback: BaseCallback) -> None:
        self._frequency = frequency
        self._callback = callback
        self._steps = callback.num_time_steps

    def is_due(self) -> bool:
        """Return whether the count has crossed a multiple of the frequency, since counts jump. Never true for 0."""
        callback = self._callback
        if callback.parent is None:
            before = self._steps
            now = callback.num_time_steps
        else:
            before = callback.n_calls - 1
            now = callback.n_calls
        self._steps = callback.num_time_steps
        return bool(self._frequency) and now // self._frequency > before // self._frequency


class EventCallback(BaseCallback):
    """A callback that calls its children's `on_step` when its event occurs. They get no rollout hooks."""

    def __init__(self, verbose: int = 0) -> None:
        super().__init__(verbose)
        self._lists: list[CallbackList] = []

    def adopt(self, callbacks: Any, stop_logic: str = "OR") -> CallbackList:
        """Build a list of children from callbacks or specifications, and return it."""
        children = CallbackFactory.get_callbacks(callbacks, stop_logic)
        if children.episode_callbacks:
            raise ConfigError("an episode callback cannot be nested in an event. Move it to the top of the list.")
        children.set_parent(self)
        self._lists.append(children)
        return children

    @property
    def nested_callbacks(self) -> list[BaseCallback]:
        return list(self._lists)

    def _collect_background(self, wait: bool) -> bool:
        votes = [children.collect_background(wait) for children in self._lists]  # a list, so that each is called
        return all(votes)


class EveryNTimesteps(EventCallback):
    """Triggers its children once at least `n_steps` have passed since it last did."""

    def __init__(self, n_steps: int, callbacks: Any, stop_logic: str = "OR") -> None:
        super().__init__()
        self.n_steps = whole_number("n_steps", n_steps, least=1)
        self.callbacks = self.adopt(callbacks, stop_logic)

    def _init_callback(self) -> None:
        self.last_time_trigger = self.num_time_steps

    def checkpoint_state(self) -> Any:
        return self.last_time_trigger

    def restore_checkpoint_state(self, state: Any) -> None:
        self.last_time_trigger = state

    def _on_step(self) -> bool:
        if self.num_time_steps - self.last_time_trigger < self.n_steps:
            return self.collect_background()
        self.last_time_trigger = self.num_time_steps
        return self.callbacks.on_step()
