"""A callback's request to a running environment."""

import inspect
from collections.abc import Container, Sequence
from typing import Any, NamedTuple, TypeVar

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pipeline.errors import EnvError

T = TypeVar("T")
_MISSING = object()
EVERYONE = range(2**62)  # as a call's agents; a resumed run may have more than there were
_CALLS_CARRIED_OVER = 256  # so that a long curriculum does not pile up


def inner_layer(layer: Any) -> Any:
    """What a wrapper of Gymnasium's, PettingZoo's or ours holds, or None."""
    own = (name for name in ("env", "vector", "aec_env") if inspect.getattr_static(layer, name, None) is not None)
    return next((getattr(layer, name) for name in own), None)


class EnvCall(NamedTuple):
    kind: str  # method, get or set
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def apply(self, env: Any) -> Any:
        """To the outermost layer that has the name. Gymnasium's own vector environments pass it on to theirs."""
        layer, forwarding = env, None
        # PettingZoo's wrappers forward reading but not setting, so having a name is not enough.
        while inspect.getattr_static(layer, self.name, _MISSING) is _MISSING:
            if isinstance(layer, SyncVectorEnv | AsyncVectorEnv) and all(layer.call("has_wrapper_attr", self.name)):
                return self._pass_on(layer)
            if forwarding is None and hasattr(layer, self.name):
                forwarding = layer
            if (layer := inner_layer(layer)) is None:
                if (layer := forwarding) is None:
                    raise EnvError(
                        f"A callback asked for {self.name}, which the environment and its wrappers do not have."
                    )
                break
        if self.kind == "set":
            return setattr(layer, self.name, self.args[0])
        found = getattr(layer, self.name)
        return found(*self.args, **self.kwargs) if self.kind == "method" else found

    def _pass_on(self, vector: SyncVectorEnv | AsyncVectorEnv) -> "Several":
        if self.kind == "method":
            return Several(vector.call(self.name, *self.args, **self.kwargs))
        # Not the vector's own get_attr, which calls whatever is callable.
        return Several(vector.call(f"{self.kind}_wrapper_attr", self.name, *self.args))


class Several(tuple):
    """One result for each environment of a vector environment."""


class PastCall(NamedTuple):
    """A call that changed environments, which new ones in their place must get too."""

    rollout: int  # before which it was made; only deterministic runs know, and others say 0
    call: EnvCall
    agents: Container[int]


def carried_over(calls: Sequence[T], names: Sequence[object]) -> list[T]:
    """The last call of each name, and the recent ones, whose effects may add up."""
    last = set({name: place for place, name in enumerate(names)}.values())
    return [call for place, call in enumerate(calls) if place in last or place >= len(calls) - _CALLS_CARRIED_OVER]
