"""Ids that a script has registered in place of a package's own, which a worker would otherwise build."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def describe_registry() -> dict[str, str]:
    """Return a text for each id, by which another process can compare its spec without importing anything."""
    return {env_id: _describe(spec) for env_id, spec in gym.registry.items()}


def differing_ids(described: Mapping[str, str]) -> set[str]:
    """Return the ids that this process has too, but with another spec."""
    shared = described.keys() & gym.registry.keys()
    return {env_id for env_id in shared if _describe(gym.registry[env_id]) != described[env_id]}


@contextmanager
def registered(specs: Mapping[str, EnvSpec]) -> Iterator[None]:
    """Replace those ids' specs for the block only, since the process may be that of another script."""
    before = {env_id: gym.registry[env_id] for env_id in specs}
    gym.registry.update(specs)
    try:
        yield
    finally:
        gym.registry.update({key: spec for key, spec in before.items() if gym.registry.get(key) is specs[key]})


def _describe(spec: EnvSpec) -> str:
    entry_points = [_path_of(spec.entry_point), _path_of(spec.vector_entry_point)]
    options = [spec.max_episode_steps, spec.reward_threshold, spec.order_enforce, spec.disable_env_checker]
    return _ADDRESS.sub("", repr([entry_points, options, spec.kwargs, spec.additional_wrappers]))


def _path_of(entry_point: Any) -> Any:
    name = getattr(entry_point, "__qualname__", None)
    return f"{entry_point.__module__}:{name}" if name else entry_point
