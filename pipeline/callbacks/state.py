"""What callbacks keep across a resume, and telling them apart from one start to the next."""

import inspect
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.errors import ConfigError


def by_key(root: BaseCallback, key: str = "") -> dict[str, BaseCallback]:
    """Return every callback under `root` by a key that is the same in each start of a run.

    A key is the path of class names down to the callback, so adding or removing another kind of callback keeps it.
    """
    found = {key: root}
    seen = Counter[str]()
    for child in root.nested_callbacks:
        name = type(child).__name__
        seen[name] += 1
        found |= by_key(child, f"{key}/{name}.{seen[name]}")
    return found


def settings_of(root: BaseCallback) -> dict[str, Any]:
    """Return each callback's numeric and text arguments, as far as it keeps them under their own names."""
    settings = {}
    for key, callback in by_key(root).items():
        values = {name: vars(callback).get(name) for name in inspect.signature(type(callback)).parameters}
        settings[key] = {name: repr(value) for name, value in values.items() if isinstance(value, int | float | str)}
    return settings


def capture(root: BaseCallback) -> dict[str, Any]:
    """Return each callback's count of calls and its own state, as plain values for a checkpoint."""
    states = {}
    for key, callback in by_key(root).items():
        try:
            states[key] = json.loads(json.dumps([callback.n_calls, callback.checkpoint_state()], default=_as_list))
        except (TypeError, ValueError) as error:
            raise ConfigError(
                f"{type(callback).__name__}.checkpoint_state() cannot be saved: {error}. "
                "Return numbers, text, lists and dictionaries."
            ) from None
    return states


def restore(root: BaseCallback, states: Mapping[str, Any]) -> None:
    """Give the callbacks the states that `capture` returned. A new callback starts afresh."""
    for key, callback in by_key(root).items():
        callback.n_calls, state = states.get(key, (0, None))
        if state is not None:
            callback.restore_checkpoint_state(state)


def _as_list(value: Any) -> Any:
    """Convert a number or an array of numpy's or torch's for JSON."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()
