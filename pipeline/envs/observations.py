"""Turning the observations that environments return into checked arrays, one per leaf."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from pipeline.envs.faults import Fault, require_finite
from pipeline.envs.spaces import Leaf, leaves_of

_MALFORMED = (ValueError, TypeError, KeyError, IndexError, OverflowError)


class ObservationReader:
    """Checks observations against their space, and converts them to the dtypes in which they are stored."""

    def __init__(self, space: Space) -> None:
        self.leaves = leaves_of(space, "observation")
        self._readers = [_LeafReader(leaf) for leaf in self.leaves]

    def stack(self, observations: Sequence[Any]) -> list[np.ndarray]:
        """Return one [agents, ...] array per leaf, from one observation per agent."""
        return [reader.stack(observations) for reader in self._readers]

    def stack_final(self, observations: Sequence[Any], terminated: np.ndarray) -> list[np.ndarray]:
        """Do as `stack`, with blanks for what cannot be read of a terminating step's observation, which is not used."""
        return [reader.stack_final(observations, terminated) for reader in self._readers]

    def split(self, batch: Any, terminated: np.ndarray) -> list[np.ndarray]:
        """Do as `stack_final`, for a vector environment's observation."""
        return [reader.split(batch, terminated) for reader in self._readers]


class _LeafReader:
    """Does the work of `ObservationReader` for one leaf."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._shape = leaf.shape
        self._dtype = leaf.dtype
        self._choices = None if isinstance(leaf.space, Box) else leaf.choices()

    def stack(self, observations: Sequence[Any]) -> np.ndarray:
        try:
            values = np.array([*map(self._leaf.pick, observations)] if self._leaf.path else observations)
        except _MALFORMED:
            values = np.empty(0)
        if values.shape != (len(observations), *self._shape) or values.dtype.kind not in "fiub":
            # Read them one by one, which is slow, to find which one is wrong.
            values = np.array([self._pick(one, self._shape, i) for i, one in enumerate(observations)])
        return self._checked(values)

    def stack_final(self, observations: Sequence[Any], terminated: np.ndarray) -> np.ndarray:
        try:
            return self.stack(observations)
        except Fault:
            return self._read_each(lambda index: self._pick(observations[index], self._shape, index), terminated)

    def split(self, batch: Any, terminated: np.ndarray) -> np.ndarray:
        values = self._pick(batch, (len(terminated), *self._shape), 0)
        try:
            return self._checked(values)
        except Fault:
            return self._read_each(values.__getitem__, terminated)

    def _read_each(self, values_of: Callable[[int], np.ndarray], terminated: np.ndarray) -> np.ndarray:
        """Check each agent's values by themselves, and leave a blank for a terminated agent's that are wrong."""
        lowest = 0 if self._choices is None else self._choices[0]
        stored = np.full((len(terminated), *self._shape), lowest, self._dtype)
        for index, is_unused in enumerate(terminated.tolist()):
            try:
                stored[index] = self._checked(np.asarray(values_of(index))[None])[0]
            except Fault as fault:
                if not is_unused:
                    raise Fault(index, str(fault)) from None
        return stored

    def _pick(self, observation: Any, shape: tuple[int, ...], index: int) -> np.ndarray:
        """Return this leaf's part of an observation, or raise `Fault` unless it is numeric and has that shape."""
        cure = "Make the environment and its observation_space agree."
        try:
            values = np.asarray(self._leaf.pick(observation))
        except _MALFORMED as error:
            raise Fault(index, f"{self._leaf.name} is missing or malformed ({error!r}). {cure}") from None
        if values.dtype.kind not in "fiub":
            raise Fault(index, f"{self._leaf.name} is not numeric: {str(values)[:60]}. {cure}")
        if values.shape != shape:
            raise Fault(index, f"{self._leaf.name} has shape {values.shape}, but its space has {shape}. {cure}")
        return values

    def _checked(self, values: np.ndarray) -> np.ndarray:
        """Return `values` in the stored dtype, or raise `Fault` for one that is not finite or does not fit."""
        if values.dtype.kind == "f":
            if values.dtype != np.float32:
                with np.errstate(over="ignore"):  # becomes inf, which is reported next
                    values = values.astype(np.float32 if self._dtype.kind == "f" else np.float64)
            require_finite(values, self._leaf.name)
        if self._choices is not None:
            lowest, counts = self._choices
            outside = (values < lowest) | (values >= lowest + counts)
            if outside.any():
                index = int(np.argwhere(outside)[0, 0])
                problem = f"{self._leaf.name} is {values[index]}, which is outside {self._leaf.space}."
                raise Fault(index, f"{problem} Widen the observation_space.")
        if values.dtype == self._dtype or self._dtype.kind == "f":
            return values.astype(self._dtype, copy=False)
        with np.errstate(invalid="ignore"):
            stored = values.astype(self._dtype)
        changed = stored != values
        if changed.any():
            raise Fault(
                int(np.argwhere(changed)[0, 0]),
                f"{self._leaf.name} holds {values[changed][0]}, which is no {self._leaf.space.dtype}. "
                "Give the observation_space the dtype and bounds of what is returned.",
            )
        return stored
