"""Checking what a caller gives a policy to act on, and turning it into a model's inputs."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import Fault
from pipeline.envs.masks import MASK_KEY, MaskReader, observation_has_mask
from pipeline.envs.observations import ObservationReader
from pipeline.envs.spaces import Leaf, leaves_of, nest
from pipeline.errors import ConfigError
from pipeline.models.layout import ModelLayout
from pipeline.models.spec import ModelSpec


class Inputs(NamedTuple):
    """The arguments of `PolicyModel.act`, but for the noise."""

    observations: list[np.ndarray]  # [B, ...] per leaf
    state: np.ndarray  # [B, S]
    mask: np.ndarray | None  # [B, choices' values]
    has_value: bool  # whether the critic has been given all that it sees


class InputReader:
    """Reads the inputs of one model. What the policy does not act on may be left out, and is then blank."""

    def __init__(self, spec: ModelSpec, layout: ModelLayout, mask_source: str | None) -> None:
        self._spec = spec
        self._layout = layout
        self._mask_source = mask_source
        space = spec.observation_space
        parts = space.spaces if isinstance(space, Dict) else {}
        self._blanks = {
            key: nest(parts[key], map(_blank, leaves_of(parts[key], "observation")))
            for key in (*spec.config.targets, *spec.config.critic_only)
            if key in parts
        }
        self._central = [_blank(leaf) for leaf in leaves_of(spec.central_space, "state")] if spec.central_space else []
        self._observations = ObservationReader(space)
        self._masks = MaskReader(ActionCodec(spec.action_space))

    def read(self, observations: Sequence[Any], state: np.ndarray, masks: Sequence[Any] | None) -> Inputs:
        """Read one observation, and perhaps one mask, for each row of `state`."""
        config = self._spec.config
        has_value = not self._central
        if self._blanks and all(isinstance(each, Mapping) for each in observations):
            has_value &= all(key in each for each in observations for key in config.critic_only)
            targets = {key: blank for key, blank in self._blanks.items() if key in config.targets}
            observations = [{**self._blanks, **each, **targets} for each in observations]
        leaves = self._observations.stack(observations)
        if masks is None and observation_has_mask(self._spec.observation_space):
            masks = [each[MASK_KEY] for each in observations]
        if masks is None and self._mask_source:
            warnings.warn(
                f"This policy was trained with the masks of {self._mask_source}, and without one it may pick "
                "illegal actions. Pass action_mask=.",
                stacklevel=5,
            )
        mask = None
        if masks is not None and self._masks.size:
            if len(masks) != len(state):
                raise ConfigError(f"action_mask has {len(masks)} rows, for {len(state)} observations. Give one each.")
            mask = self._masks.stack(masks, live=np.ones(len(masks), bool))
        return Inputs([*leaves, *self.blank_central((len(state),))], state, mask, has_value)

    def blank_central(self, shape: Sequence[int]) -> list[np.ndarray]:
        """Return what stands for a central critic's input, or nothing if the model has none."""
        return [np.zeros((*shape, *blank.shape), blank.dtype) for blank in self._central]

    def rows_of(self, observations: Any) -> Sequence[Any]:
        """Return one observation per row of a batch, which is nested as a vector environment's is, or is a list."""
        given = self._spec.observation_space
        if isinstance(observations, list) or not isinstance(given, Dict | Tuple):
            return observations if isinstance(observations, list) else list(np.atleast_1d(observations))
        if isinstance(observations, Mapping) and isinstance(given, Dict) and self._blanks:
            given = Dict([(key, part) for key, part in given.items() if key in observations or key not in self._blanks])
        leaves = leaves_of(given, "observation")
        try:
            return [nest(given, row) for row in zip(*(leaf.pick(observations) for leaf in leaves), strict=True)]
        except (LookupError, TypeError, ValueError) as error:
            problem = f"observations is not a batch ({error!r})."
            raise Fault(0, f"{problem} Give every part of it the same number of rows.") from None

    def states(self, state: Any, shape: tuple[int, ...], first: Any, reward: Any) -> np.ndarray:
        """Return a copy of one state or a batch of them, with the rewards in it, and zeros wherever `first`."""
        wanted = (*shape, self._layout.state_size)
        if state is None:
            return np.zeros(wanted, np.float32)
        state = np.array(state, np.float32)
        if state.shape != wanted:
            raise ConfigError(f"state has shape {state.shape}, not {wanted}. Pass None, or the last call's state.")
        if self._layout.reward_index is not None:
            state[..., self._layout.reward_index] = reward
        if first is not None:
            if np.shape(first) != shape:
                raise ConfigError(f"first has shape {np.shape(first)}, not {shape}. Give one bool for each row.")
            state[np.asarray(first, bool)] = 0
        return state


def _blank(leaf: Leaf) -> np.ndarray:
    return np.zeros(leaf.shape, leaf.dtype) if isinstance(leaf.space, Box) else leaf.choices()[0]
