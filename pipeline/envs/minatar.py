"""MinAtar (Young and Tian, 2019). Importing this module registers its games, which the package leaves to its user."""

from typing import Any

import gymnasium as gym
from minatar.gym import register_envs

if not any(name.startswith("MinAtar/") for name in gym.registry):
    register_envs()


class ForgetLastAction(gym.Wrapper):
    """Keeps a sticky action from crossing into the next episode, so that an episode follows from its seed."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        game: Any = self.env.unwrapped
        game.game.last_action = 0
        return self.env.reset(seed=seed, options=options)
