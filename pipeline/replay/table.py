"""Columns of a fixed capacity, whose entries leave in the order in which they came."""

import math
from collections.abc import Mapping

import numpy as np

from pipeline.transport.blocks import Layout


class Table:
    """Entries are numbered from 0 for ever, and entry n is at the position n modulo the capacity."""

    def __init__(self, capacity: int, fields: Layout) -> None:
        self.capacity = capacity
        self.columns = {name: np.zeros((capacity, *shape), dtype) for name, (shape, dtype) in fields.items()}
        self.oldest = 0  # the number of the oldest entry that is kept
        self.total = 0  # the number of the next entry

    def __len__(self) -> int:
        return self.total - self.oldest

    def has_room(self, count: int) -> bool:
        return len(self) + count <= self.capacity

    def positions(self, first: int, count: int) -> np.ndarray:
        return np.arange(first, first + count) % self.capacity

    def append(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Add entries, for which there must be room, and return their positions."""
        positions = self.positions(self.total, len(next(iter(values.values()))))
        for name, column in self.columns.items():
            column[positions] = values[name]
        self.total += len(positions)
        return positions

    def drop_oldest(self, count: int) -> None:
        self.oldest += count


def entry_bytes(fields: Layout) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in fields.values())
