"""The limit on callbacks inside callbacks, whose hooks are called by recursion."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.errors import ConfigError

MOST_LEVELS = 64


def refuse_deep_nesting(callbacks: Iterable[Any]) -> None:
    """Raise `ConfigError` if callbacks or their specifications are nested too deeply.

    It does not recurse, so a list that holds itself is refused too.
    """
    level = list(callbacks)
    for _ in range(MOST_LEVELS):
        level = list({id(inner): inner for outer in level for inner in _inside(outer)}.values())
        if not level:
            return
    raise ConfigError(
        f"callbacks are nested more than {MOST_LEVELS} levels deep, which is the limit, or a list holds itself. "
        "Put them side by side in one list."
    )


def _inside(outer: Any) -> Iterable[Any]:
    """Return what is nested directly in a callback, a specification or a collection of them."""
    if isinstance(outer, BaseCallback):
        return outer.nested_callbacks
    if not isinstance(outer, Mapping):
        return outer if isinstance(outer, list | tuple) else ()
    if "id" not in outer:
        return outer.values()
    arguments = outer.get("args")
    return [arguments[name] for name in arguments if "callback" in str(name)] if isinstance(arguments, Mapping) else ()
