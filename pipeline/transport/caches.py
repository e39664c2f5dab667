"""Advancing a state from an update: the next state, in which each cache is cut down to its newest entry.

A cache is most of its state and a step changes one entry of it, so the predictor posts updates and not states.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Cache(NamedTuple):
    """A part of a flat state in which the entry of step t is in place t modulo `entries`."""

    start: int
    entries: int
    width: int  # of one entry
    step_index: int  # where the state holds the count of steps so far; it comes after the cache

    def moved(self, offset: int) -> "Cache":
        return self._replace(start=self.start + offset, step_index=self.step_index + offset)


def update_size(state_size: int, caches: Sequence[Cache]) -> int:
    return state_size - sum((cache.entries - 1) * cache.width for cache in caches)


def apply_updates(
    states: np.ndarray,  # [columns, S]
    updates: np.ndarray,  # [columns, update size]
    caches: Sequence[Cache],  # in the order of their starts
    columns: slice | np.ndarray,
) -> None:
    """Write the updates of some columns into their states. Doing so twice changes nothing more."""
    if not caches:
        states[columns] = updates[columns]
        return
    updates = updates[columns]
    entries = []
    written = 0
    for cache in caches:
        plain, entry, updates = np.split(updates, [cache.start - written, cache.start - written + cache.width], axis=1)
        states[columns, written : cache.start] = plain
        entries.append(entry)
        written = cache.start + cache.entries * cache.width
    states[columns, written:] = updates
    for cache, entry in zip(caches, entries, strict=True):
        places = (states[columns, cache.step_index].astype(np.int64) - 1) % cache.entries
        table = states[:, cache.start : cache.start + cache.entries * cache.width]
        table.reshape(len(states), cache.entries, cache.width)[np.arange(len(states))[columns], places] = entry
