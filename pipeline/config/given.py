"""The overrides that a caller gives in Python: a list as on the command line, a dict, or a `DictConfig`."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

from pipeline.config.changes import is_under, volatile_keys
from pipeline.config.hydra.grammar import quoted
from pipeline.config.own_keys import own_keys, resolved_without
from pipeline.config.presets import GROUPS
from pipeline.config.schema import Config
from pipeline.errors import ConfigError

Overrides = Sequence[str] | Mapping[str, Any] | DictConfig

_SETTINGS = {each.name for each in dataclasses.fields(Config)}
_SECTIONS = {"hydra", *(name for name, value in vars(Config()).items() if dataclasses.is_dataclass(value))}
# Nobody writes all of these by hand, so a mapping that has them was composed from the presets or stored by a run.
_SIGNS_OF_COMPLETE = {"env.preset_wrappers", "model.hidden", "algo.rollout", "topology.inline", "snapshots.interval"}


@dataclass
class Given:
    """A caller's overrides, as those that Hydra composes from and the values that are set afterwards."""

    overrides: list[str]
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key
    volatile: frozenset[str] = frozenset()  # settings that may differ between two starts of one script

    @property
    def lasting_values(self) -> dict[str, Any]:
        """The values that are the same each time that a script runs."""
        return {
            key: value for key, value in self.values.items() if not any(is_under(each, [key]) for each in self.volatile)
        }


def read_overrides(overrides: Overrides) -> Given:
    if isinstance(overrides, str):
        raise ConfigError(f"overrides is one string. Give a list, such as {overrides.split()}.")
    if isinstance(overrides, Mapping):
        return _read_mapping(overrides)
    listed = list(overrides)
    for entry in listed:
        if not isinstance(entry, str):
            raise ConfigError(f"overrides has {entry!r} in its list. Give only text like 'seed=1', or give one dict.")
    return Given(listed, volatile=volatile_keys({each.lstrip("+~").partition("=")[0]: each for each in listed}))


def _read_mapping(mapping: Mapping[Any, Any]) -> Given:
    written = OmegaConf.to_container(mapping) if isinstance(mapping, DictConfig) else mapping
    assert isinstance(written, Mapping)
    keys = [key for key, _ in _entries(written)]
    is_complete = _SIGNS_OF_COMPLETE.issubset(keys)
    if isinstance(mapping, DictConfig):  # it is resolved in its own place, where it may refer to a lab's other keys
        own = [key for key in own_keys(mapping, () if is_complete else keys) if not str(key).startswith("+")]
        mapping = _escaped(resolved_without(mapping, [*own, "hydra"] if is_complete else own))
    elif is_complete:
        content = {key: _plain(value, key) for key, value in mapping.items()}
        mapping = {key: content[key] for key in content.keys() - {"hydra", *own_keys(OmegaConf.create(content), ())}}
    # A complete configuration must get nothing from the default presets.
    given = Given(["env=gym", "callbacks=[]"] if is_complete else [], volatile=volatile_keys(dict(_entries(written))))
    for key, value in _entries(mapping):
        plain = _plain(value, key)
        override = _as_override(key, plain)
        if override:
            given.overrides.append(override)
        else:
            given.values[key.lstrip("+")] = plain
    if given.values.keys() & {"env.id", "env.factory"} and not any(each.startswith("env=") for each in given.overrides):
        given.overrides.insert(0, "env=gym")
    return given


def _entries(mapping: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting under its dotted key. A setting's own mapping stays whole, as its keys may hold dots."""
    for name, value in mapping.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key in (*_SECTIONS, "hydra.run"):
            yield from _entries(value, f"{key}.")
        else:
            yield key, value


def _as_override(key: str, value: Any) -> str | None:
    """Return the override for an entry that chooses an option or configures Hydra, and None for any other."""
    name = key.lstrip("+")
    are_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
    if name == "hydra.run.dir":
        return f"{name}={quoted(str(value))}"
    if name == "hydra.searchpath" and are_names:
        return f"{name}=[{','.join(map(quoted, value))}]"
    if re.match(r"hydra\b", name):
        raise ConfigError(
            f"{key} is unsupported in a mapping of overrides. Of Hydra's own keys it takes hydra.run.dir, and "
            "hydra.searchpath as a list of folders."
        )
    if name == "callbacks" and are_names:
        return f"{key}=[{','.join(value)}]"
    is_users_group = key.startswith("+") and "." not in name and name not in _SETTINGS
    return f"{key}={value}" if isinstance(value, str) and (name in GROUPS or is_users_group) else None


def _plain(value: Any, key: str) -> Any:
    """Return a value as config.yaml can store it."""
    if isinstance(value, DictConfig | ListConfig):
        return _escaped(OmegaConf.to_container(value, resolve=True))
    if isinstance(value, Mapping):
        return {name: _plain(each, f"{key}.{name}") for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, key) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") and not isinstance(value, type):  # a number or an array of numpy's or torch's
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if key.endswith("algo.lr") and callable(value):
        raise ConfigError(f"{key} is a function. Give the first rate, and algo.lr_final_scale=0 for a decay to zero.")
    if isinstance(value, type):
        path = f"{value.__module__}.{value.__qualname__}"
        raise ConfigError(f"{key} is a class. Name it by its import path, as in {{'_target_': '{path}'}}.")
    raise ConfigError(
        f"{key} is a {type(value).__name__}, which a run's config.yaml cannot store. Give numbers, text, lists and "
        "mappings, and name a class by its import path. An environment's function and callbacks are arguments of train."
    )


def _escaped(value: Any) -> Any:
    """Protect text that is already resolved from being resolved again."""
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
