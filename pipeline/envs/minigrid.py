"""The wrapper of `env=minigrid`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, MultiDiscrete

from pipeline.errors import ConfigError

_CODES = (11, 6, 4)  # of a cell: its kind of object, its colour, and a door's state or the agent's direction


class SymbolicView(gym.ObservationWrapper):
    """Declares the codes of the cells as choices, which a network takes one-hot, and drops the mission's text."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, Dict) or not {"image", "direction"} <= set(space.keys()):
            raise ConfigError(
                f"env=minigrid needs MiniGrid's observations, and this environment has {space}. Use env=gym for it."
            )
        cells = MultiDiscrete(np.broadcast_to(_CODES, space["image"].shape or ()), np.uint8)
        self.observation_space = Dict(direction=space["direction"], image=cells)

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return {"direction": observation["direction"], "image": observation["image"]}
