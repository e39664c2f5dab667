"""Looking up Gymnasium ids, and naming the extra that an id needs."""

import importlib
import importlib.util
import logging
import operator
import pickle
import re
import sys
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from pipeline.envs.overrides import describe_registry, differing_ids, registered
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import import_module, require_extra

log = logging.getLogger(__name__)


class _Extra(NamedTuple):
    """An optional dependency: its name for pip, and the module that shows it to be installed."""

    name: str
    module: str
    registrar: str | None = None  # the module that registers its ids, if that is another

    def require(self, user: str) -> None:
        require_extra(self.name, self.module, user)


_ATARI = _Extra("atari", "ale_py")
_BY_ENTRY_POINT = {
    "gymnasium.envs.box2d": _Extra("box2d", "Box2D"),
    "gymnasium.envs.mujoco": _Extra("mujoco", "mujoco"),
}
# Importing one of these packages registers the ids that begin so.
_BY_ID_PREFIX = {
    "popgym-": _Extra("popgym", "popgym"),
    "MiniGrid-": _Extra("minigrid", "minigrid"),
    "MinAtar/": _Extra("minatar", "minatar", "pipeline.envs.minatar"),
}
_BY_PACKAGE = {name: _Extra("multiagent", name) for name in ("pettingzoo", "mpe2")}


class FactoryWithRegistry:
    """A script's factory, with the ids that were registered in the script's process.

    A worker has run neither the script nor its imports. Stored runs name this class and its attributes.
    """

    _described: Mapping[str, str] = MappingProxyType({})  # a run that was stored without it replaces no spec

    def __init__(self, factory: Callable[..., Any]) -> None:
        self.__wrapped__ = factory  # `inspect.signature` follows it
        self.__name__ = getattr(factory, "__name__", type(factory).__name__)
        # They stay pickled until one is needed, because loading one may import its package.
        self._pickled_specs = _pickle_specs(list(gym.registry.values()))
        self._described = describe_registry()

    def __getstate__(self) -> dict[str, Any]:
        """Compress the registry, since a few packages make it hundreds of kilobytes, and recorded episodes store it."""
        state = dict(vars(self))
        registry = {name: state.pop(name) for name in ("_pickled_specs", "_described") if name in state}
        return state | {"compressed": zlib.compress(pickle.dumps(registry))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "compressed" in state:
            state |= pickle.loads(zlib.decompress(state.pop("compressed")))
        vars(self).update(state)

    def __call__(self, **kwargs: Any) -> Any:
        try:
            return self._build(kwargs)
        except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv):
            self._register_specs()
        with warnings.catch_warnings():  # the package of an entry point may register its ids again
            warnings.filterwarnings("ignore", ".*Overriding environment")
            return self._build(kwargs)

    def _build(self, kwargs: dict[str, Any]) -> Any:
        overrides = self._overrides()
        with registered(overrides):
            env = self.__wrapped__(**kwargs)
        if self._overrides().keys() <= overrides.keys():
            return env
        # The build has imported a package whose id the script had replaced.
        with suppress(AttributeError):  # the caller says what a factory must return
            env.close()
        with registered(self._overrides()):
            return self.__wrapped__(**kwargs)

    def _overrides(self) -> dict[str, EnvSpec]:
        """Return the script's specs for the ids that mean something else in this process."""
        compared, overrides = _comparisons.get(self, ([], {}))
        if len(compared) == len(gym.registry) and all(map(operator.is_, compared, gym.registry.values())):
            return overrides
        overrides = {}
        if differing_ids(self._described):
            specs = {spec.id: spec for spec in self._load_specs()}
            differing = differing_ids(self._described)  # again, since loading may have imported packages
            overrides = {env_id: specs[env_id] for env_id in differing & specs.keys()}
            for env_id in sorted(differing - specs.keys()):
                log.warning("The script's own spec of %s cannot be loaded here, so it is not used.", env_id)
        _comparisons[self] = list(gym.registry.values()), overrides
        return overrides

    def _register_specs(self) -> None:
        for spec in self._load_specs():
            gym.registry.setdefault(spec.id, spec)

    def _load_specs(self) -> Iterator[EnvSpec]:
        for pickled in self._pickled_specs:
            with suppress(Exception):  # if the factory needs this one, Gymnasium names it as missing
                yield from pickle.loads(pickled)


# The registry as each factory last saw it, and the overrides then. It is no attribute, since those are stored.
_comparisons: weakref.WeakKeyDictionary[FactoryWithRegistry, tuple[list[EnvSpec], dict[str, EnvSpec]]]
_comparisons = weakref.WeakKeyDictionary()


def _pickle_specs(specs: list[EnvSpec]) -> list[bytes]:
    """Return pickled lists that hold all the specs that can be pickled."""
    try:
        return [cloudpickle.dumps(specs)]
    except Exception:  # each native library refuses in its own way
        if len(specs) == 1:
            return []
    middle = len(specs) // 2
    return _pickle_specs(specs[:middle]) + _pickle_specs(specs[middle:])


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
    for prefix, extra in _BY_ID_PREFIX.items():
        if name.startswith(prefix) and name not in gym.registry:
            extra.require(f"env.id={env_id}")
            importlib.import_module(extra.registrar or extra.module)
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
