"""Converting loosely typed settings to a checked `Config`."""

import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.arguments import unquoted
from pipeline.config.checks import problems
from pipeline.config.keys import explain_unknown, explain_value
from pipeline.config.schema import AlgoConfig, Config, ModelConfig, RoleConfig
from pipeline.errors import ConfigError

_TYPE_DESCRIPTIONS = {
    int: "a whole number, such as 64 or 1e6",
    float: "a number, such as 0.5 or 3e-4",
    bool: "true or false",
    str: "text",
    list: "a list, such as [a,b]",
    dict: "a mapping, such as {key: value}",
}


def parse_config(settings: DictConfig | Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """Resolve interpolations, fill in defaults, and refuse unknown keys, wrong types and impossible values.

    The schema is applied here and not in Hydra's defaults list, where `+misspelt=1` would pass and `1e6` fail.
    `overrides` are used only in error messages.
    """
    plain: Any = settings
    if isinstance(settings, DictConfig):
        try:
            plain = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise ConfigError(explain_value(error, overrides)) from None
    errors: list[str] = []
    config = _convert(plain, Config, "", errors)
    errors.extend(problems(config))
    errors.extend(
        f"allow_changes: {explain_unknown(key, None)}" for key in config.allow_changes if not _is_setting(key)
    )
    if not errors:  # or each would be repeated for every role
        errors.extend(_problems_of_roles(config))
    if errors:
        raise ConfigError("\n".join(errors))
    return config


def parse_role(config: Config, role: RoleConfig) -> tuple[ModelConfig, AlgoConfig]:
    """Return the run's `model` and `algo` with a role's overrides, checked."""
    model = _merged(dataclasses.asdict(config.model), role.model)
    parsed = parse_config({"model": model, "algo": _merged(dataclasses.asdict(config.algo), role.algo)})
    return parsed.model, parsed.algo


def _merged(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = settings | overrides
    for key, new in overrides.items():
        old = settings.get(key)
        # Another class takes other arguments, so its mapping replaces the old one.
        if isinstance(old, dict) and isinstance(new, dict) and (old | new).get("_target_") == old.get("_target_"):
            merged[key] = _merged(old, new)
    return merged


def _problems_of_roles(config: Config) -> list[str]:
    errors: list[str] = []
    keys = [field.name for field in dataclasses.fields(RoleConfig)]
    for name, entry in config.policies.items():
        if not isinstance(entry, dict) or not set(entry) <= set(keys):
            errors.append(f"policies.{name}={entry} is not allowed. Use a mapping with any of {', '.join(keys)}.")
            continue
        role = _convert(entry, RoleConfig, f"policies.{name}", errors)
        try:
            parse_role(config, role)
        except ConfigError as error:
            errors.append(f"In policies.{name}: {error}")
    return errors


def _is_setting(key: str) -> bool:
    """Return whether a dotted key names a setting, a section, or anything inside a setting that is a mapping."""
    hint: Any = Config
    for name in key.split("."):
        if not dataclasses.is_dataclass(hint):
            return hint is Any or "dict" in str(hint)
        hint = typing.get_type_hints(hint).get(name)
    return hint is not None


def _convert(value: Any, hint: Any, key: str, errors: list[str]) -> Any:
    """Return `value` as the type `hint`. If it does not fit, add to `errors` and return `dataclasses.MISSING`."""
    is_optional = type(None) in typing.get_args(hint)
    if is_optional:
        if value is None:
            return None
        hint = functools.reduce(operator.or_, typing.get_args(hint)[:-1])
    if isinstance(hint, types.UnionType):  # a name, or a mapping
        hint = dict if isinstance(value, dict) else str
    kind = dict if dataclasses.is_dataclass(hint) else typing.get_origin(hint) or hint
    if kind is Any:
        return value
    if kind in (int, float):
        value = unquoted(value)
    if type(value) in (int, float) and (kind in (float, str) or (kind is int and value % 1 == 0)):
        return kind(value)
    if type(value) is not kind:
        expected = _TYPE_DESCRIPTIONS[kind]
        if is_optional:
            expected += ", or null"
        if key == "model.core":
            expected += ". A memory core of your own goes into model.memory"
        errors.append(f"{key}={'null' if value is None else value} is not allowed. Use {expected}.")
        return dataclasses.MISSING
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return hint(**_convert_fields(value, hint, f"{key}." if key else "", errors))
    if kind is list:
        items = [_convert(item, typing.get_args(hint)[0], f"{key}[{i}]", errors) for i, item in enumerate(value)]
        return dataclasses.MISSING if dataclasses.MISSING in items else items
    return value


def _convert_fields(values: dict[str, Any], section: type, prefix: str, errors: list[str]) -> dict[str, Any]:
    """Return the values that fit the fields of the dataclass `section`, and add the others to `errors`."""
    hints = typing.get_type_hints(section)
    fields = {}
    for name, value in values.items():
        if name not in hints:
            errors.append(explain_unknown(f"{prefix}{name}", value))
            continue
        converted = _convert(value, hints[name], prefix + name, errors)
        if converted is not dataclasses.MISSING:
            fields[name] = converted
    return fields
