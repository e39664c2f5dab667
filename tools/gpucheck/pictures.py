"""A task that can be solved only by reading its pictures, and whose best return is known."""

from typing import Any

import gymnasium as gym
import numpy as np

from gpucheck.steps import BEST_PICTURE_RETURN

_SIDE = 48
_QUADRANT_SIDE = _SIDE // 2
_SQUARE_SIDE = 12
_BRIGHTEST_NOISE = 32


class FindTheSquare(gym.Env):
    """Each picture shows a white square on dark noise. Naming its quadrant pays 1, and chance earns a quarter."""

    observation_space = gym.spaces.Box(0, 255, (_SIDE, _SIDE, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def __init__(self) -> None:
        self._quadrant = 0
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._next_picture(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = 1.0 if action == self._quadrant else 0.0
        self._steps += 1
        terminated = self._steps == BEST_PICTURE_RETURN
        return self._next_picture(), reward, terminated, False, {}

    def _next_picture(self) -> np.ndarray:
        self._quadrant = int(self.np_random.integers(4))
        corner = np.array(divmod(self._quadrant, 2)) * _QUADRANT_SIDE
        top, left = corner + self.np_random.integers(_QUADRANT_SIDE - _SQUARE_SIDE, size=2, endpoint=True)
        picture = self.np_random.integers(_BRIGHTEST_NOISE, size=(_SIDE, _SIDE, 3), dtype=np.uint8)
        picture[top : top + _SQUARE_SIDE, left : left + _SQUARE_SIDE] = 255
        return picture
