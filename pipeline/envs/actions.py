"""Decoding the network's flat actions into the values that an action space contains."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from pipeline.envs.spaces import Leaf, leaves_of, nest

_WIDEST_SCALED = 1e6  # wider bounds stand for "no limit", and scaling to them would give absurd actions


class ActionCodec:
    """Decodes flat actions for one action space.

    A flat action is float32: each discrete choice's index from 0, then each continuous element. A continuous element
    with bounds is scaled so that -1 and 1 are those bounds, and clipped to them.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self.leaves = leaves_of(space, "action")
        self.choice_leaves = [leaf for leaf in self.leaves if not isinstance(leaf.space, Box)]
        self.choice_counts = [int(n) for leaf in self.choice_leaves for n in leaf.choices()[1].flat]
        self._decoders = []
        next_choice = 0
        next_continuous = len(self.choice_counts)
        for leaf in self.leaves:
            if isinstance(leaf.space, Box):
                self._decoders.append(_LeafDecoder(leaf, next_continuous))
                next_continuous += math.prod(leaf.shape)
            else:
                self._decoders.append(_LeafDecoder(leaf, next_choice))
                next_choice += math.prod(leaf.shape)
        self.size = next_continuous
        self.continuous_size = self.size - len(self.choice_counts)

    @property
    def is_bounded(self) -> bool:
        """Whether -1 and 1 are the bounds of every continuous element."""
        return all(_has_bounds(leaf.space).all() for leaf in self.leaves if isinstance(leaf.space, Box))

    def batched(self, flat: np.ndarray) -> Any:
        """Return one action for a vector environment, from flat actions of shape [agents, size]."""
        return nest(self._space, [decoder(flat) for decoder in self._decoders])

    def each(self, flat: np.ndarray) -> list[Any]:
        """Return one action per agent, from flat actions of shape [agents, size]."""
        columns = [decoder.each(flat) for decoder in self._decoders]
        if not self.leaves[0].path:
            return columns[0]
        return [nest(self._space, values) for values in zip(*columns, strict=True)]

    def continuous_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset and the scale of each continuous element: its action is `offset + scale * flat`."""
        units = [
            each.units() for each, leaf in zip(self._decoders, self.leaves, strict=True) if isinstance(leaf.space, Box)
        ]
        offsets, scales = np.concatenate(units, axis=1)
        return offsets, scales


def _has_bounds(space: Box) -> np.ndarray:
    return space.high.astype(np.float64) / 2 - space.low.astype(np.float64) / 2 <= _WIDEST_SCALED


class _LeafDecoder:
    """Decodes one leaf of an action space, whose columns in a flat action begin at `start`."""

    def __init__(self, leaf: Leaf, start: int) -> None:
        self._space = leaf.space
        self._shape = leaf.shape
        self._columns = slice(start, start + math.prod(leaf.shape))
        if isinstance(leaf.space, Box):
            bounded = _has_bounds(leaf.space)
            low = np.where(bounded, leaf.space.low.astype(np.float64), -1.0)
            high = np.where(bounded, leaf.space.high.astype(np.float64), 1.0)
            # The offset of a half-open range must lie within it, or every action might be clipped.
            self._offset = np.clip((low + high) / 2, leaf.space.low, leaf.space.high)
            self._scale = (high - low) / 2
        else:
            self._offset = leaf.choices()[0]

    def units(self) -> np.ndarray:
        return np.stack([np.ravel(self._offset), np.ravel(self._scale)])

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        values = flat[:, self._columns].reshape(len(flat), *self._shape)
        space = self._space
        if not isinstance(space, Box):
            return (values.astype(np.int64) + self._offset).astype(space.dtype, copy=False)
        # Before numpy 2, a scalar's float64 would not widen the float32, which may round to outside the bounds.
        values = values.astype(np.float64) * self._scale + self._offset
        if space.low.dtype.kind != "f":
            values = values.round()
        return np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype)

    def each(self, flat: np.ndarray) -> list[Any]:
        values = self(flat)
        if isinstance(self._space, Discrete):
            return values.tolist()  # environments step much faster on Python ints than on numpy's
        return list(values) if self._shape else [np.array(value) for value in values]
