"""A callback's request to a running environment."""

from typing import Any, NamedTuple

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from pipeline.errors import EnvError


class EnvCall(NamedTuple):
    kind: str  # method, get or set
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def apply(self, env: Any) -> Any:
        """To the outermost layer that has the name. Gymnasium's own vector environments pass it on to theirs."""
        layer = env
        while not hasattr(layer, self.name):
            if isinstance(layer, SyncVectorEnv | AsyncVectorEnv) and all(layer.call("has_wrapper_attr", self.name)):
                return self._pass_on(layer)
            if (layer := getattr(layer, "env", getattr(layer, "vector", None))) is None:
                raise EnvError(f"A callback asked for {self.name}, which the environment and its wrappers do not have.")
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
