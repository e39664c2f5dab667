"""Frames for ALE's vector environment, which has no `render` and observes only a small grey image."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv, VectorWrapper

from pipeline.envs.recipe import Recipe

_WHOLE_SCREEN: dict[str, Any] = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}
_CONSOLE_FPS = 60


def is_atari_vector(recipe: Recipe) -> bool:
    source = recipe.source
    return recipe.sized and isinstance(source, EnvSpec) and "AtariVectorEnv" in str(source.vector_entry_point)


class ColourFrames(VectorWrapper):
    """Renders by running a second emulator, which gets the same seeds and actions and observes in colour.

    The single `AtariEnv` renders, but it preprocesses differently, and the policy would not score as in `eval`.
    """

    def __init__(self, env: VectorEnv, spec: EnvSpec, kwargs: dict[str, Any]) -> None:
        super().__init__(env)
        self._twin: Any = gym.make_vec(spec, env.num_envs, "vector_entry_point", **kwargs | _WHOLE_SCREEN)
        self.metadata = {**env.metadata, "render_fps": _CONSOLE_FPS / (spec.kwargs | kwargs).get("frameskip", 4)}

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._twin.ale.get_action_set()]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._screens = self._twin.reset(seed=seed, options=options)[0]
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        self._screens = self._twin.step(actions)[0]
        return self.env.step(actions)

    def render(self) -> tuple[np.ndarray, ...]:
        return tuple(self._screens[:, 0])

    def close(self, **kwargs: Any) -> None:
        self._twin.close()
        super().close(**kwargs)
