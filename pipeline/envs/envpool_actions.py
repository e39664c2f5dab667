"""The action spaces of those EnvPool tasks that declare a Box for what are really choices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from pipeline.envs.masks import MASK_KEY

Convert = Callable[[Any], Any]  # from a batch of actions in the real space to what the pool takes


def real_actions(spec: Any) -> tuple[Space, Convert]:
    """Return the real action space of a task, given EnvPool's spec of it, and the conversion of its actions."""
    declared = spec.action_space
    if not isinstance(declared, Box):
        return declared, _unchanged
    if is_vizdoom(spec):  # any value but 0 presses a button, and the Box leaves 0 out
        return MultiBinary(declared.shape[0]), lambda buttons: np.asarray(buttons, declared.dtype)
    observation_space = spec.observation_space
    if (
        declared.low.dtype.kind == "f"
        or not isinstance(observation_space, Dict)
        or MASK_KEY not in observation_space.spaces
    ):
        return declared, _unchanged
    low = declared.low
    counts = tuple((declared.high - low + 1).ravel().tolist())
    mask_shape = observation_space[MASK_KEY].shape or ()
    if mask_shape == counts:  # the mask has a flag for each combination, so those are the actions
        return Discrete(math.prod(counts)), lambda flat: (np.stack(np.unravel_index(flat, counts), -1) + low).astype(
            low.dtype
        )
    if math.prod(mask_shape) == sum(counts):
        return MultiDiscrete(list(counts)), lambda choices: (choices + low).astype(low.dtype)
    return declared, _unchanged


def is_vizdoom(spec: Any) -> bool:
    return type(spec).__name__ == "VizdoomEnvSpec"


def _unchanged(actions: Any) -> Any:
    return actions
