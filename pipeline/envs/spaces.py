"""Nested Gymnasium spaces as flat lists of leaves, and back."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from pipeline.errors import EnvError

LeafSpace = Box | Discrete | MultiDiscrete | MultiBinary


@dataclass(frozen=True)
class Leaf:
    """A part of a space that is no Dict or Tuple, and the path to it. Snapshots store its fields by name."""

    name: str  # as Python would spell it: observation['arm'][0]
    path: tuple[Any, ...]
    space: LeafSpace

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape or ())

    @property
    def dtype(self) -> np.dtype:
        """The dtype in which its values are stored. The network computes in float32, and pixels stay bytes."""
        own = np.dtype(self.space.dtype)
        if own.kind == "f":
            return np.dtype(np.float32)
        if not isinstance(self.space, Box | MultiBinary) or own.itemsize == 8:
            return np.dtype(np.int64)
        return own if own.itemsize == 1 else np.promote_types(own, np.int8)  # torch lacks wide unsigned types

    @property
    def flat_size(self) -> int:
        """The number of floats that it becomes. Choices become one for each of their values."""
        if isinstance(self.space, Box | MultiBinary):
            return math.prod(self.shape)
        return sum(self.choices()[1].ravel().tolist())

    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest value and the number of values of each element. The leaf must not be a Box."""
        space = self.space
        if isinstance(space, MultiBinary):
            return np.zeros(self.shape, np.int64), np.full(self.shape, 2)
        assert not isinstance(space, Box)
        counts = space.n if isinstance(space, Discrete) else space.nvec
        return np.array(space.start, np.int64), np.array(counts, np.int64)

    def pick(self, value: Any) -> Any:
        """Return this leaf's part of a nested value."""
        for key in self.path:
            value = value[key]
        return value


def leaves_of(space: Space, name: str) -> list[Leaf]:
    """Return the leaves of a space in its own order, whatever order an environment's dictionaries come in."""
    leaves = list(_walk(space, name, (), space))
    if not leaves:
        raise EnvError(f"The {name} space {space} is empty. Give it at least one part.")
    return leaves


def _walk(space: Space, name: str, path: tuple[Any, ...], whole: Space) -> Iterator[Leaf]:
    if isinstance(space, Dict | Tuple):
        parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _walk(part, f"{name}[{key!r}]", (*path, key), whole)
    elif isinstance(space, LeafSpace):
        yield Leaf(name, path, space)
    elif type(space).__module__.startswith("gym."):
        raise EnvError(f"{name} is a space of the old gym package. Port the environment to gymnasium.")
    else:
        raise EnvError(
            f"{name} is a {type(space).__name__} space, which is not supported. Add a wrapper (env.wrappers) "
            "that drops it or turns it into Box, Discrete, MultiDiscrete or MultiBinary."
            + (_filter_offer(whole) if name.startswith("observation") else "")
        )


def _filter_offer(space: Space) -> str:
    """Return a sentence with the override that keeps only a Dict's supported parts.

    It is empty unless the Dict is flat and has plain keys.
    """
    parts = space.spaces if isinstance(space, Dict) else {}
    kept = [key for key, part in parts.items() if isinstance(part, LeafSpace)]
    nested = any(isinstance(part, Dict | Tuple) for part in parts.values())
    if nested or not kept or not all(str(key).isidentifier() for key in kept):
        return ""
    wrapper = f"{{_target_: gymnasium.wrappers.FilterObservation, filter_keys: [{', '.join(kept)}]}}"
    return f" For a Gymnasium environment, this drops it: 'env.wrappers=[{wrapper}]'"


def nest(space: Space, values: Iterable[Any]) -> Any:
    """Put one value per leaf into the dictionaries and tuples of `space`."""
    remaining = iter(values)
    if isinstance(space, Dict):
        return {key: nest(part, remaining) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(nest(part, remaining) for part in space.spaces)
    return next(remaining)


def same_layout(a: Space, b: Space) -> bool:
    """Return whether a network made for one space fits the other. The bounds of a Box may differ."""

    def layout(space: Space) -> list[Any]:
        return [
            (
                leaf.path,
                leaf.shape,
                leaf.dtype.name if isinstance(leaf.space, Box) else np.array(leaf.choices()).tolist(),
            )
            for leaf in leaves_of(space, "space")
        ]

    return layout(a) == layout(b)
