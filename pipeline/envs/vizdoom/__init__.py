"""ViZDoom's scenarios, with velocity and depth. This module loads without ViZDoom, to say how to get it."""

from collections.abc import Sequence

import gymnasium as gym

from pipeline.config.arguments import whole_number
from pipeline.envs.depth import DepthLabels, rising_edges
from pipeline.errors import ConfigError
from pipeline.imports import require_extra

# In the depth buffer's own units, chosen to spread what a random walk sees. In the maze a wall is always near.
MAZE_EDGES = (2, 3, 4, 7, 12, 22, 40)
HALL_EDGES = (6, 16, 24, 30, 38, 48, 58)
_MAZE = "my_way_home"
# The labels are from 4x16 of the buffer's 120x160 pixels, around the horizon, where depth says most.
DEPTH_ROWS = (33, 79, 15)
DEPTH_COLUMNS = (5, 160, 10)


def make(
    scenario: str | None = None,
    frame_skip: int = 4,
    depth_edges: Sequence[float] | None = None,
    render_mode: str | None = None,
) -> gym.Env:
    """Build the environment of `env=vizdoom`. `scenario` is a shipped one's name, or a .cfg file."""
    require_extra("vizdoom", "vizdoom", "env=vizdoom")
    import vizdoom

    from pipeline.envs.vizdoom.doom import Doom
    from pipeline.envs.vizdoom.scenarios import load_scenario

    if render_mode not in (None, *Doom.metadata["render_modes"]):
        raise ConfigError(f"env=vizdoom has no render_mode={render_mode}. Use rgb_array, as `pipeline play` does.")
    skip = whole_number("env.kwargs.frame_skip", frame_skip, least=1)
    scenario = _MAZE if scenario is None else str(scenario)
    if depth_edges is None:
        depth_edges = MAZE_EDGES if scenario == _MAZE else HALL_EDGES
    edges = rising_edges("env.kwargs.depth_edges", depth_edges).tolist()
    try:
        doom = Doom(load_scenario(scenario), skip, render_mode)
    except vizdoom.ViZDoomErrorException as error:
        if "No player 1 start" not in str(error):
            raise  # perhaps a crash, which a restarted actor can get over
        raise ConfigError(
            f"env.kwargs.scenario={scenario} needs several players. Use one for a single player."
        ) from None
    return DepthLabels(doom, edges, DEPTH_ROWS, DEPTH_COLUMNS)
