"""Building callbacks from `{id, args}` specifications."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from omegaconf import OmegaConf

from pipeline.callbacks.base import BaseCallback, CallbackList, FunctionCallback
from pipeline.callbacks.flatland import adapt_flatland
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import check_arguments, import_callable
from pipeline.trajectories.hooks import EpisodeCallbacks

_SPEC_KEYS = ("id", "args")
_FORM = "Give a callback, or {id: Name, args: {...}}."


class CallbackFactory:
    """The registry of callback ids, which builds callbacks from specifications."""

    _classes: ClassVar[dict[str, type | str]] = {}

    @staticmethod
    def register(id: str, callback_class: type | str) -> None:
        """Add an id, or replace one. The class may be given by its import path."""
        CallbackFactory._classes[id] = callback_class

    @staticmethod
    def get_callback(callback: Any) -> BaseCallback | EpisodeCallbacks:
        """Build a callback from a specification, whose id is registered or is an import path.

        A callback is returned as it is, and a function is wrapped in one.
        """
        callback = adapt_flatland(_plain(callback))
        if isinstance(callback, BaseCallback | EpisodeCallbacks):
            return callback
        if isinstance(callback, type):
            raise ConfigError(f"{callback.__name__} is a class. Give an instance: {callback.__name__}(...).")
        if callable(callback):
            return FunctionCallback(callback)
        if not isinstance(callback, Mapping) or "id" not in callback or set(callback) - set(_SPEC_KEYS):
            raise ConfigError(f"{callback!r} is not a callback. {_FORM}")
        build = find_class(str(callback["id"]))
        arguments = callback.get("args") or {}
        if not isinstance(arguments, Mapping):
            raise ConfigError(f"The args of {callback['id']} are {arguments!r}. Give a mapping: {{name: value}}.")
        check_arguments(build, arguments, "callbacks")
        try:
            built = adapt_flatland(build(**arguments))
        except ConfigError as error:
            raise ConfigError(f"{callback['id']}: {error}") from None
        if not isinstance(built, BaseCallback | EpisodeCallbacks):
            raise ConfigError(f"{callback['id']} is not a callback. Subclass BaseCallback or EpisodeCallbacks.")
        return built

    @staticmethod
    def get_callbacks(callbacks: Any, stop_logic: str = "OR") -> CallbackList:
        """Build a list from one specification, or from sequences and named mappings of them, nested in any way."""
        return CallbackList(map(CallbackFactory.get_callback, flatten(callbacks)), stop_logic)


def find_class(name: str) -> Callable[..., Any]:
    """Return the class that a registered id or an import path names."""
    known = CallbackFactory._classes
    if name not in known and "." not in name and ":" not in name:
        hint = did_you_mean(name, known) or f" Use an import path, or one of: {', '.join(known)}."
        raise ConfigError(f"{name} is not a callback id.{hint}")
    found = known.get(name, name)
    return import_callable(found, "callback id") if isinstance(found, str) else found


def flatten(callbacks: Any) -> Iterator[Any]:
    """Yield the callbacks and specifications in nested sequences and named mappings."""
    callbacks = _plain(callbacks)
    if isinstance(callbacks, Sequence) and not isinstance(callbacks, str):
        for entry in callbacks:
            yield from flatten(entry)
    elif isinstance(callbacks, Mapping):
        # Hydra merges the selected files, so one that is a lone specification lands beside the named ones.
        own = {key: value for key, value in callbacks.items() if key in _SPEC_KEYS}
        named = {key: value for key, value in callbacks.items() if key not in _SPEC_KEYS}
        for name, entry in named.items():
            if isinstance(entry, Mapping) and "args" in entry and "id" not in entry:
                raise ConfigError(f"callbacks.{name} has args and no id. Select it, as in +callbacks={name}.")
            if isinstance(entry, str | int | float) or (own and isinstance(entry, Mapping) and "id" not in entry):
                raise ConfigError(f"{name}={entry} is not part of a callback.{did_you_mean(name, _SPEC_KEYS)} {_FORM}")
        if own:
            yield own
        yield from flatten(list(named.values()))
    elif callbacks is not None:
        yield callbacks


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
