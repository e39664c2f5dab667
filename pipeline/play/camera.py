"""Building a run's environment so that it renders, and taking its frames."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from pipeline.envs.calls import layers_of
from pipeline.envs.recipe import Recipe
from pipeline.envs.unbatch import Unbatched
from pipeline.errors import EnvError
from pipeline.play.atari import ColourFrames, is_atari_vector

_MODE = "rgb_array"
_USUAL_FPS = 30.0
_CURE = f'Its render() must return an RGB array, as with render_mode="{_MODE}". `pipeline eval` needs no frames.'
_MUJOCO_CURE = "Without a display, MuJoCo needs MUJOCO_GL=egl or MUJOCO_GL=osmesa, and that library installed."


class Camera:
    """Builds an environment that renders, as `env`, and takes its frames. `close` closes that environment."""

    def __init__(self, recipe: Recipe, index: int = 0) -> None:
        self.env = _build(recipe, index)
        self.name = recipe.name
        self._has_rendered = False
        # A factory may have no way to be told, but most environments look at the mode only when they render.
        for layer in layers_of(self.env):
            if _MODE in _metadata(layer).get("render_modes", ()):
                with suppress(AttributeError):  # a wrapper's render_mode is read-only
                    layer.render_mode = _MODE

    @property
    def fps(self) -> float:
        """The environment's own frame rate, or a usual one if it declares none."""
        rates = (_metadata(layer).get("render_fps") for layer in layers_of(self.env))
        return float(next(filter(None, rates), _USUAL_FPS))

    @property
    def action_names(self) -> list[str]:
        """The actions' names, from ALE's `get_action_meanings` or an `action_names` attribute. May be empty."""
        for layer in layers_of(self.env):
            if hasattr(layer, "get_action_meanings"):
                return [str(name) for name in layer.get_action_meanings()]
            names = getattr(layer, "action_names", None)
            if names is not None:
                return [str(name) for name in names]
        return []

    def frame(self) -> np.ndarray:
        """Return the current frame as [height, width, 3] uint8."""
        try:
            rendered = self._render()
        except NotImplementedError:
            raise EnvError(f"{self.name} cannot render. {_CURE}") from None
        except Exception as error:
            if self._has_rendered:
                raise  # a bug, whose traceback is wanted
            cure = _MUJOCO_CURE if hasattr(self.env.unwrapped, "mujoco_renderer") else _CURE
            raise EnvError(f"{self.name} cannot render ({type(error).__name__}: {error}). {cure}") from None
        pixels = _as_rgb(rendered)
        if pixels is None:
            found = f"an array of shape {rendered.shape}" if hasattr(rendered, "shape") else type(rendered).__name__
            raise EnvError(f"{self.name} cannot render: it gave {'nothing' if rendered is None else found}. {_CURE}")
        self._has_rendered = True
        return pixels

    def close(self) -> None:
        self.env.close()

    def _render(self) -> Any:
        base = self.env.unwrapped
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*without specifying any render mode")
            warnings.filterwarnings("ignore", module="glfw")  # the error that follows says the same
            if not isinstance(base, Unbatched):
                return self.env.render()
            frames = base.vector.render()
        return None if frames is None else frames[0]


def _build(recipe: Recipe, index: int) -> gym.Env:
    """Build the environment with `render_mode`, or without it if that fails."""
    if is_atari_vector(recipe):
        assert isinstance(recipe.source, EnvSpec)
        # Innermost, so that it gets the actions as the user's wrappers leave them.
        colour_frames = partial(ColourFrames, spec=recipe.source, kwargs=recipe.kwargs)
        return replace(recipe, wrappers=(colour_frames, *recipe.wrappers)).build_single(index)
    # Signatures do not tell who takes the mode: PettingZoo's factories, like many, have only **kwargs.
    # An error that has another cause comes again below.
    with suppress(Exception), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not in the possible render_modes")
        return replace(recipe, kwargs=recipe.kwargs | {"render_mode": _MODE}).build_for_evaluation(index)
    return recipe.build_for_evaluation(index)


def _metadata(layer: Any) -> dict[str, Any]:
    return getattr(layer, "metadata", None) or {}


def _as_rgb(rendered: Any) -> np.ndarray | None:
    """Return a frame as RGB bytes, or None if it is no image. It may be grey, RGBA, or floats from 0 to 1."""
    pixels = np.atleast_3d(rendered) if np.ndim(rendered) in (2, 3) else None
    if pixels is None or not pixels.size or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "buif":
        return None
    if pixels.dtype != np.uint8:
        full = 255 if pixels.dtype.kind in "bf" and pixels.max() <= 1 else 1
        pixels = np.clip(pixels * full, 0, 255).astype(np.uint8)
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))
