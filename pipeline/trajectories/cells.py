"""Observations, actions and infos as the cells of a table."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete

from pipeline.envs.spaces import leaves_of, nest


def _digest(arrays: list[np.ndarray]) -> str:
    return hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()


class Cells:
    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._action_space = action_space
        self._observations = leaves_of(observation_space, "observation")
        self._actions = leaves_of(action_space, "action")

    def digest(self, observation: Any) -> str:
        return _digest([np.asarray(leaf.pick(observation)) for leaf in self._observations])

    def write_action(self, action: Any) -> str:
        """JSON, which keeps floats exact. A nested action is the list of its leaves."""
        values = [np.asarray(leaf.pick(action)).tolist() for leaf in self._actions]
        return json.dumps(values if self._actions[0].path else values[0])

    def read_action(self, cell: str) -> Any:
        values = json.loads(cell) if self._actions[0].path else [json.loads(cell)]
        leaves = [
            int(value) if isinstance(leaf.space, Discrete) else np.array(value, leaf.space.dtype)
            for leaf, value in zip(self._actions, values, strict=True)
        ]
        return nest(self._action_space, leaves)


def write_info(info: Mapping[Any, Any] | None) -> str:
    """JSON of its numbers and text. An array leaves its digest, and any other object its type's name."""
    return json.dumps(_plain(info)) if info else "{}"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.size == 1 or value.dtype == object else _digest([np.asarray(value)])
    return value if isinstance(value, str | int | float | None) else type(value).__name__
