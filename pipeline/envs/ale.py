"""ALE's peculiarities: options that would report lives or clipped sums as returns, and slow seeding."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv, VectorWrapper

from pipeline.envs.calls import layers_of
from pipeline.envs.envpool import EnvPoolVectorEnv
from pipeline.envs.game import TRAINING_REWARD

WHOLE_GAMES = {"episodic_life": False, "reward_clipping": False}
_DEFAULTS = {"episodic_life": False, "reward_clipping": True}
_SINGLE_ENV = "ale_py.env:AtariEnv"
_VECTOR_ENV = "ale_py.vector_env:AtariVectorEnv"


def requested_options(source: Any, kwargs: dict[str, Any]) -> set[str]:
    """Return the options of `WHOLE_GAMES` that are on, if `source` names ALE's vector environment."""
    if isinstance(source, EnvSpec):
        return _options_on(source.kwargs | kwargs) if source.vector_entry_point == _VECTOR_ENV else set()
    return _options_on(kwargs) if _is_vector_class(source) else set()


def options_in_force(env: Any, source: Any, kwargs: dict[str, Any]) -> set[str] | None:
    """Return those that are on in an environment that `source` has built, or None if that cannot be told.

    ALE does not keep them, so only a spec or the arguments of a direct call show them.
    """
    for layer in layers_of(env):
        if _VECTOR_ENV in map(_path_of, type(layer).__mro__):
            if layer.spec:
                return _options_on(layer.spec.kwargs)
            return _options_on(kwargs) if _is_vector_class(source) else None
    return set()


def sets_training_reward(layer: Any) -> bool:
    """Return whether `layer` is a wrapper of `clipped_for_learning`."""
    return isinstance(layer, _ClippedVector | _ClippedSingle)


def reloads_rom_when_seeded(env: Any) -> bool:
    """Return whether `env` is an Atari emulator, whose seeded reset takes some twenty times as long as a plain one."""
    return any(
        layer.is_atari if isinstance(layer, EnvPoolVectorEnv) else _path_of(type(layer)) in (_SINGLE_ENV, _VECTOR_ENV)
        for layer in layers_of(env)
    )


def clipped_for_learning(env: gym.Env | VectorEnv) -> gym.Env | VectorEnv:
    """Wrap `env` so that its training reward is its reward, clipped as ALE would clip it."""
    return _ClippedVector(env) if isinstance(env, VectorEnv) else _ClippedSingle(env)


class _ClippedVector(VectorWrapper):
    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return observations, rewards, terminated, truncated, {TRAINING_REWARD: np.clip(rewards, -1, 1)} | infos


class _ClippedSingle(gym.Wrapper):
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {TRAINING_REWARD: np.clip(float(reward), -1, 1)} | info


def _is_vector_class(source: Any) -> bool:
    return _path_of(getattr(source, "__wrapped__", source)) == _VECTOR_ENV


def _options_on(kwargs: dict[str, Any]) -> set[str]:
    return {name for name, default in _DEFAULTS.items() if kwargs.get(name, default)}


def _path_of(kind: Any) -> str:
    return f"{getattr(kind, '__module__', '')}:{getattr(kind, '__name__', '')}"
