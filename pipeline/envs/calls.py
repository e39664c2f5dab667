"""A callback's calls to running environments, and making those calls again in a replay."""

import copy
import inspect
import math
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pipeline.errors import EnvError

T = TypeVar("T")
_MISSING = object()
EVERYONE = range(2**62)  # all environments, including those that a resumed run adds
BEFORE_RESET = -1  # the step of a call that came before an episode's reset
_CALLS_CARRIED_OVER = 256  # so that a long curriculum does not pile up


def inner_layer(layer: Any) -> Any:
    """Return the environment inside a wrapper of Gymnasium's, PettingZoo's or ours, or None if it is no wrapper."""
    for name in ("env", "vector", "aec_env"):
        if inspect.getattr_static(layer, name, None) is not None:
            return getattr(layer, name)
    return None


def layers_of(env: Any) -> Iterator[Any]:
    """Yield the layers from the outermost wrapper to the environment. Of a `SyncVectorEnv`, the first is followed."""
    layer = env
    while layer is not None:
        yield layer
        layer = layer.envs[0] if isinstance(layer, SyncVectorEnv) else inner_layer(layer)


class EnvCall(NamedTuple):
    """One use of `env_method`, `get_attr` or `set_attr`."""

    kind: str  # method, get or set
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def apply(self, env: Any) -> Any:
        """Make the call on the outermost layer of `env` that has the name, and return its result.

        Gymnasium's own vector environments pass the call on to the environments inside them.
        """
        layer = env
        forwarding_layer = None
        # PettingZoo's wrappers forward reading but not setting, so `hasattr` is not enough.
        while layer is not None and inspect.getattr_static(layer, self.name, _MISSING) is _MISSING:
            if isinstance(layer, SyncVectorEnv | AsyncVectorEnv) and all(layer.call("has_wrapper_attr", self.name)):
                return self._apply_inside(layer)
            if forwarding_layer is None and hasattr(layer, self.name):
                forwarding_layer = layer
            layer = inner_layer(layer)
        if layer is None:
            layer = forwarding_layer
        if layer is None:
            raise EnvError(f"A callback asked for {self.name}, which the environment and its wrappers do not have.")
        if self.kind == "set":
            return setattr(layer, self.name, self.args[0])
        found = getattr(layer, self.name)
        return found(*self.args, **self.kwargs) if self.kind == "method" else found

    def copy(self) -> "EnvCall":
        """Return a deep copy, for a call that is used again: an environment may keep an argument, and change it."""
        return copy.deepcopy(self)

    def _apply_inside(self, vector: SyncVectorEnv | AsyncVectorEnv) -> "PerEnvResults":
        if self.kind == "method":
            return PerEnvResults(vector.call(self.name, *self.args, **self.kwargs))
        # The vector's own get_attr would call whatever is callable.
        return PerEnvResults(vector.call(f"{self.kind}_wrapper_attr", self.name, *self.args))


class PerEnvResults(tuple):
    """One result for each environment of a vector environment."""


class PastCall(NamedTuple):
    """A call that changed environments, and must be made again on any that replace them."""

    rollout: int  # the rollout before which it was made, or 0 in a run that does not track that
    call: EnvCall
    agents: Container[int]


def make_call(env: Any, call: EnvCall) -> Any:
    """Make a call on one environment, and return its result. A recorded environment notes a call that changes it."""
    result = call.apply(env)
    if call.kind != "get" and hasattr(env, "note_call"):
        env.note_call(call)
    return result[0] if isinstance(result, PerEnvResults) else result


class CallReplay:
    """Makes an episode's calls again on one environment, each when the replay reaches its time.

    `calls` are (time, call) pairs, oldest first. The caller chooses the unit of time, such as steps or rollouts.
    """

    def __init__(self, env: Any, calls: Iterable[tuple[int, EnvCall]]) -> None:
        self._env = env
        self._pending = deque(calls)

    def advance_to(self, time: float) -> None:
        """Make the remaining calls whose time is `time` or earlier."""
        while self._pending and self._pending[0][0] <= time:
            _, call = self._pending.popleft()
            make_call(self._env, call.copy())

    def finish(self) -> None:
        """Make all the remaining calls."""
        self.advance_to(math.inf)


def carried_over(calls: Sequence[T], names: Sequence[object]) -> list[T]:
    """Return the calls worth keeping: the last one of each name, and the recent ones, whose effects may add up."""
    last_index_by_name = {name: index for index, name in enumerate(names)}
    last_indices = set(last_index_by_name.values())
    first_recent = len(calls) - _CALLS_CARRIED_OVER
    return [call for index, call in enumerate(calls) if index in last_indices or index >= first_recent]
