"""Action masks: where an environment offers them, and reading them as one flag per choice."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Env, Space
from gymnasium.spaces import Dict
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import Fault

MASK_KEY = "action_mask"
_METHOD = "action_masks"


class MaskSource(StrEnum):
    """Where an environment offers its action mask. Checkpoints store the values."""

    OBSERVATION = "observation['action_mask']"
    INFO = "info['action_mask']"
    METHOD = "action_masks()"


def observation_has_mask(observation_space: Space) -> bool:
    return isinstance(observation_space, Dict) and MASK_KEY in observation_space.spaces


def find_mask_source(env: Env | VectorEnv, observation_space: Space, info: dict[str, Any]) -> MaskSource | None:
    """Return where `env` offers its action mask, or None if it has none. `info` is from a reset."""
    if observation_has_mask(observation_space):
        return MaskSource.OBSERVATION
    if MASK_KEY in info:
        return MaskSource.INFO
    return MaskSource.METHOD if mask_method(env) else None


def mask_fetcher(source: MaskSource | None, env: Env | VectorEnv) -> Callable[[Any, dict[str, Any]], Any]:
    """Return a function that takes an observation and its info, and returns the mask that `env` gave, or None."""
    if source is MaskSource.METHOD:
        method = mask_method(env)
        return lambda _observation, _info: method()
    if source is MaskSource.OBSERVATION:
        return lambda observation, _info: observation.get(MASK_KEY)
    return lambda _observation, info: info.get(MASK_KEY) if source else None


def mask_method(env: Any) -> Any:
    """Return the `action_masks` method of `env` or of a layer inside it, or None. Wrappers do not forward it."""
    while env is not None:
        if hasattr(env, _METHOD):
            return getattr(env, _METHOD)
        if isinstance(env, SyncVectorEnv | AsyncVectorEnv) and all(env.call("has_wrapper_attr", _METHOD)):
            return partial(env.call, _METHOD)
        env = getattr(env, "env", None)
    return None


class MaskReader:
    """Checks action masks and flattens them to one flag for each value of each choice, in the leaves' order."""

    def __init__(self, codec: ActionCodec) -> None:
        self.size = sum(codec.choice_counts)
        self._leaves = codec.choice_leaves
        self._starts = np.cumsum([0, *codec.choice_counts[:-1]])

    def stack(self, masks: Sequence[Any], live: np.ndarray) -> np.ndarray:
        """Return one mask per agent as [agents, size] bool. An agent that is not `live` gets an all-true one."""
        flags = np.ones((len(masks), self.size), bool)
        for index in np.flatnonzero(live).tolist():
            if masks[index] is None:
                raise Fault(index, "the action mask is missing. Give one after every reset and step.")
            one = self._flatten(masks[index])
            if one.size != self.size:
                raise Fault(
                    index,
                    f"the action mask has {one.size} entries. Give it {self.size}, "
                    "one for each value of each discrete action.",
                )
            flags[index] = one
        has_no_legal_action = ~np.logical_or.reduceat(flags, self._starts, axis=1).all(axis=1)
        if has_no_legal_action.any():
            problem = "the action mask is all false, so no action is legal. Allow one, or end the episode."
            raise Fault(int(has_no_legal_action.argmax()), problem)
        return flags

    def require_none(self, info: Any) -> None:
        """Raise `Fault` if `info` has a mask, which would be ignored because the reset gave none."""
        if self.size and info and MASK_KEY in info:
            raise Fault(0, f"step() gives {MaskSource.INFO} and reset() does not. Give it from both.")

    def _flatten(self, mask: Any) -> np.ndarray:
        if isinstance(mask, Mapping):  # nested like the action space
            mask = [leaf.pick(mask) for leaf in self._leaves]
        if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
            return np.concatenate([self._flatten(part) for part in mask if part is not None])
        return np.asarray(mask, bool).ravel()
