"""Looking up Gymnasium ids, and naming the extra that an id needs."""

import importlib
import importlib.util
import re
import sys
from typing import NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import import_module, require_extra


class _Extra(NamedTuple):
    """An optional dependency: its name for pip, and the module that shows it to be installed."""

    name: str
    module: str

    def require(self, user: str) -> None:
        require_extra(self.name, self.module, user)


_ATARI = _Extra("atari", "ale_py")
_BY_ENTRY_POINT = {
    "gymnasium.envs.box2d": _Extra("box2d", "Box2D"),
    "gymnasium.envs.mujoco": _Extra("mujoco", "mujoco"),
}
_BY_PACKAGE = {name: _Extra("multiagent", name) for name in ("pettingzoo", "mpe2")}


def require_extra_of(factory: str) -> None:
    """Raise `ConfigError` if the factory is in a package of one of our extras, and that extra is not installed."""
    package = re.split(r"[.:]", factory)[0]
    if package in _BY_PACKAGE:
        _BY_PACKAGE[package].require(f"env.factory={factory}")


def find_spec(env_id: str) -> EnvSpec:
    """Return the spec of a Gymnasium id, or of `module:Id`.

    The spec holds the entry point, so an actor can build it even if only this process has registered it.
    """
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module, f"env.id={env_id}")
    if name.startswith("ALE/") or "NoFrameskip" in name:
        _ATARI.require(f"env.id={env_id}")
    if name not in gym.registry and importlib.util.find_spec(_ATARI.module):
        importlib.import_module(_ATARI.module)  # registers its games
    spec = gym.registry.get(name) or gym.registry.get(_latest_version(name))
    if spec is None:
        raise ConfigError(f"env.id={env_id} is not a registered Gymnasium id.{_hint(module, name)}")
    for prefix, extra in _BY_ENTRY_POINT.items():
        if str(spec.entry_point).startswith(prefix):
            extra.require(f"env.id={env_id}")
    return spec


def _hint(module: str, name: str) -> str:
    """Return a sentence, with a leading space, that suggests what an unknown id should have been."""
    nearest = did_you_mean(name, gym.registry)
    if module:  # the id is still unknown without its module, so the offer keeps it
        return nearest.replace("mean ", f"mean {module}:", 1) or f" Importing {module} registers none like it."
    package = re.split(r"\W", name)[0].lower()  # ids tend to begin with it, as MiniGrid-Empty-5x5-v0 does
    if package not in {"", *sys.modules, *sys.stdlib_module_names} and importlib.util.find_spec(package):
        return f"{nearest} If {package} registers it, use env.id={package}:{name}."
    return nearest or " If a module registers it, use env.id=module:Id."


def _latest_version(env_id: str) -> str:
    """Return an id that has no version with its highest registered one. Return any other as it is."""
    try:
        namespace, name, version = parse_env_id(env_id)
    except gym.error.Error:
        return env_id
    return get_env_id(namespace, name, find_highest_version(namespace, name)) if version is None else env_id
