"""The wrappers of `env=minigrid`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict

from pipeline.errors import ConfigError

_CODES = (11, 6, 4)  # of a cell: its kind of object, its colour, and a door's state or the agent's direction
_DIRECTIONS = 4
_MOST_VIEWS = 20_000  # of about 1 KiB each
_views: dict[tuple[Any, ...], np.ndarray] = {}  # for the whole process, so that no snapshot holds them


class CachedViews(gym.Wrapper):
    """Keeps the views that MiniGrid has computed, as computing one takes nine tenths of a step. They stay the same."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        world: Any = env.unwrapped
        self._world = world
        # A subclass with a view of its own may show more than the cells around the agent.
        methods = (getattr(type(world), name, None) for name in ("gen_obs", "gen_obs_grid"))
        if all(getattr(method, "__module__", None) == "minigrid.minigrid_env" for method in methods):
            world.gen_obs = self._observe

    def _observe(self) -> dict[str, Any]:
        world = self._world
        key = self._surroundings()
        if key not in _views:
            if len(_views) >= _MOST_VIEWS:
                _views.clear()
            _views[key] = type(world).gen_obs(world)["image"]
        return {"image": _views[key].copy(), "direction": world.agent_dir, "mission": world.mission}

    def _surroundings(self) -> tuple[Any, ...]:
        """Return all that the view depends on."""
        world = self._world
        grid = world.grid
        left, top, right, bottom = map(int, world.get_view_exts())
        columns = range(max(left, 0), min(right, grid.width))
        rows = range(max(top, 0), min(bottom, grid.height))
        cells = [world.carrying]
        for row in rows:
            cells += grid.grid[row * grid.width + columns.start : row * grid.width + columns.stop]
        codes = bytes([code for cell in cells for code in (cell.encode() if cell else (0, 0, 0))])
        frame = columns.start - left, rows.start - top, len(columns), world.agent_view_size, world.agent_dir
        return type(world), world.see_through_walls, frame, codes


class SymbolicView(gym.ObservationWrapper):
    """Gives the cells' codes and the direction one-hot, in one vector, and drops the mission's text.

    The vector is a Box, so that it is standardised. A rare object then stands out among the walls.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, Dict) or not {"image", "direction"} <= set(space.keys()):
            raise ConfigError(
                f"env=minigrid needs MiniGrid's observations, and this environment has {space}. Use env=gym for it."
            )
        counts = np.broadcast_to(_CODES, space["image"].shape or ()).ravel()
        self._offsets = counts.cumsum() - counts
        self._cell_flags = int(counts.sum())
        self.observation_space = Box(0, 1, (self._cell_flags + _DIRECTIONS,), np.uint8)

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        flags = np.zeros(self._cell_flags + _DIRECTIONS, np.uint8)
        flags[self._offsets + observation["image"].ravel()] = 1
        flags[self._cell_flags + observation["direction"]] = 1
        return flags
