"""A ViZDoom game as a Gymnasium environment."""

import math
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
import vizdoom

from pipeline.envs.vizdoom.engine import running

# The smallest frame that the engine draws.
_HEIGHT = 120
_WIDTH = 160
_EVEN_COLUMNS = np.arange(0, _WIDTH, 2)
_MOTION = ("VELOCITY_X", "VELOCITY_Y", "VELOCITY_Z", "PITCH", "ANGLE", "ROLL")

Observation = dict[str, np.ndarray]


class Doom(gym.Env):
    """A ViZDoom scenario for one player.

    An action holds one of the scenario's buttons down for `frame_skip` tics. `depth` is the whole depth buffer.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012  # Gymnasium's convention

    def __init__(self, game: vizdoom.DoomGame, frame_skip: int, render_mode: str | None = None) -> None:
        self._game = game
        self._frame_skip = frame_skip
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": vizdoom.DEFAULT_TICRATE / frame_skip}
        buttons = [button for button in game.get_available_buttons() if vizdoom.is_binary_button(button)]
        self._meanings = [button.name.lower() for button in buttons]
        self._presses = np.eye(len(buttons)).tolist()
        self.action_space = gym.spaces.Discrete(len(buttons))
        self.observation_space = gym.spaces.Dict(
            rgb=gym.spaces.Box(0, 255, (_HEIGHT // 2, _WIDTH // 2, 3), np.uint8),
            velocity=gym.spaces.Box(-np.inf, np.inf, (len(_MOTION),), np.float32),
            depth=gym.spaces.Box(0, 255, (_HEIGHT, _WIDTH), np.uint8),
        )
        # The engine shows nothing once its own time is up, and a truncation needs a last observation.
        self._time_limit = game.get_episode_timeout() or math.inf
        game.set_episode_timeout(0)
        game.set_available_buttons(buttons)
        _configure_outputs(game)
        self._tics = 0
        self._state: Any = None  # the last that the engine showed
        self._engine = ExitStack()
        self._engine.enter_context(running(game))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self._game.set_seed(int(self.np_random.integers(2**31)))
        self._game.new_episode()
        self._tics = 0
        self._state = self._game.get_state()
        return self._observe(self._state, 1), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict]:
        tics = int(min(self._frame_skip, self._time_limit - self._tics))
        reward = self._game.make_action(self._presses[action], tics)
        self._tics += tics
        before = self._state
        terminated = self._game.is_episode_finished()
        if not terminated:  # a finished game has no state, and needs none to bootstrap from
            self._state = self._game.get_state()
        truncated = not terminated and self._tics >= self._time_limit
        return self._observe(before, tics), reward, terminated, truncated, {}

    def get_action_meanings(self) -> list[str]:
        return list(self._meanings)

    def render(self) -> Any:
        return None if self.render_mode is None or self._state is None else self._state.screen_buffer.copy()

    def close(self) -> None:
        self._engine.close()

    def _observe(self, before: Any, tics: int) -> Observation:
        now = self._state
        return {
            "rgb": _halve(now.screen_buffer),
            "velocity": _velocity(before.game_variables.tolist(), now.game_variables.tolist(), tics),
            "depth": now.depth_buffer,
        }


def _configure_outputs(game: vizdoom.DoomGame) -> None:
    """Make the game wait for actions and compute only what the observation holds, whatever the scenario asks."""
    game.set_mode(vizdoom.Mode.PLAYER)
    game.set_window_visible(False)
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_depth_buffer_enabled(True)
    game.set_automap_buffer_enabled(False)
    game.set_audio_buffer_enabled(False)
    game.set_sound_enabled(False)
    game.add_game_args("+movebob 0")  # the weapon's sway would carry over from the episode before
    game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in _MOTION])


def _halve(screen: np.ndarray) -> np.ndarray:
    """Return the mean of each 2x2 pixels. Keeping one of the four would make distant textures flicker."""
    rows = np.add(screen[0::2], screen[1::2], dtype=np.uint16)
    # Adding every pair of columns and keeping half is twice as fast as adding strided ones.
    return ((rows[:, :-1] + rows[:, 1:]) >> 2).astype(np.uint8).take(_EVEN_COLUMNS, axis=1)


def _velocity(before: list[float], now: list[float], tics: int) -> np.ndarray:
    """Return the speeds forward, left and up in map units per tic, then pitch, yaw and roll in degrees per tic."""
    east, north, up, _, heading, _ = now
    cos = math.cos(math.radians(heading))
    sin = math.sin(math.radians(heading))
    turns = (((new - old + 180) % 360 - 180) / tics for old, new in zip(before[3:], now[3:], strict=True))
    return np.array([east * cos + north * sin, north * cos - east * sin, up, *turns], np.float32)
