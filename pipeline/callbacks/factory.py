"""Building callbacks from `{id, args}` specifications."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pipeline.callbacks.base import BaseCallback, CallbackList
from pipeline.callbacks.progress import ProgressBarCallback
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import check_arguments, import_callable


class CallbackFactory:
    _classes: ClassVar[dict[str, type]] = {"ProgressBarCallback": ProgressBarCallback}

    @staticmethod
    def register(id: str, callback_class: type) -> None:
        CallbackFactory._classes[id] = callback_class

    @staticmethod
    def get_callback(callback: Any) -> BaseCallback:
        """`callback` is a specification, whose id is registered or is an import path; or a callback already."""
        if isinstance(callback, BaseCallback):
            return callback
        if not isinstance(callback, Mapping) or "id" not in callback or set(callback) - {"id", "args"}:
            raise ConfigError(f"{callback!r} is not a callback. Give a BaseCallback, or {{id: Name, args: {{...}}}}.")
        name, arguments = str(callback["id"]), callback.get("args") or {}
        known = CallbackFactory._classes
        if name not in known and "." not in name and ":" not in name:
            raise ConfigError(f"{name} is not a callback id.{did_you_mean(name, known)}")
        build = known.get(name) or import_callable(name, "callback id")
        check_arguments(build, arguments, "callbacks")
        return build(**arguments)

    @staticmethod
    def get_callbacks(callbacks: Any, stop_logic: str = "OR") -> CallbackList:
        """From one specification or a sequence of them."""
        entries = [callbacks] if isinstance(callbacks, Mapping | BaseCallback) else callbacks
        return CallbackList(map(CallbackFactory.get_callback, entries), stop_logic)
