"""Sampling positions in proportion to their priorities (Schaul et al., 2016)."""

import math

import numpy as np

_BRANCHES = 32  # a wide tree has few levels, and each level costs a few of numpy's calls


class SumTree:
    """Each node is the sum of its children. It is recomputed and never adjusted, so no rounding error builds up."""

    def __init__(self, capacity: int) -> None:
        self._levels: list[np.ndarray] = []  # [nodes, _BRANCHES] each, the leaves first
        while not self._levels or capacity > 1:
            capacity = math.ceil(capacity / _BRANCHES)
            self._levels.append(np.zeros((capacity, _BRANCHES)))

    def get(self, positions: np.ndarray) -> np.ndarray:
        return self._levels[0].ravel()[positions]

    def set(self, positions: np.ndarray, priorities: np.ndarray | float) -> None:
        self._levels[0].ravel()[positions] = priorities
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            positions = np.unique(positions // _BRANCHES)
            parents.ravel()[positions] = children[positions].sum(axis=1)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw positions with replacement. One whose priority is 0 is never drawn."""
        nodes = np.zeros(count, np.int64)
        for level in reversed(self._levels):
            cumulative = level[nodes].cumsum(axis=1)
            wanted = (1 - random.random((count, 1))) * cumulative[:, -1:]
            nodes = nodes * _BRANCHES + (cumulative >= wanted).argmax(axis=1)
        return nodes
