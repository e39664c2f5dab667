"""From loosely typed settings to a checked `Config`."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.arguments import unquoted
from pipeline.config.checks import problems
from pipeline.config.keys import explain_unknown, explain_value
from pipeline.config.schema import Config
from pipeline.errors import ConfigError

_KINDS = {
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
    `overrides` are only for quoting in a message.
    """
    plain: Any = settings
    if isinstance(settings, DictConfig):
        try:
            plain = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise ConfigError(explain_value(error, overrides)) from None
    found: list[str] = []
    config = _convert(plain, Config, "", found)
    found.extend(problems(config))
    if found:
        raise ConfigError("\n".join(found))
    return config


def _convert(value: Any, hint: Any, key: str, found: list[str]) -> Any:
    """`value` as the type `hint`. A misfit is added to `found` and gives `dataclasses.MISSING`."""
    if optional := type(None) in typing.get_args(hint):
        if value is None:
            return None
        hint = typing.get_args(hint)[0]
    kind = dict if dataclasses.is_dataclass(hint) else typing.get_origin(hint) or hint
    if kind is Any:
        return value
    if kind in (int, float):
        value = unquoted(value)
    if type(value) in (int, float) and (kind in (float, str) or (kind is int and value % 1 == 0)):
        return kind(value)
    if type(value) is not kind:
        expected = _KINDS[kind] + ", or null" * optional
        found.append(f"{key}={'null' if value is None else value} is not allowed. Use {expected}.")
        return dataclasses.MISSING
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return hint(**dict(_fields(value, hint, f"{key}." if key else "", found)))
    if kind is list:
        items = [_convert(item, typing.get_args(hint)[0], f"{key}[{i}]", found) for i, item in enumerate(value)]
        return dataclasses.MISSING if dataclasses.MISSING in items else items
    return value


def _fields(values: dict[str, Any], section: type, prefix: str, found: list[str]) -> Iterator[tuple[str, Any]]:
    hints = typing.get_type_hints(section)
    for name, value in values.items():
        if name not in hints:
            found.append(explain_unknown(f"{prefix}{name}", value))
        elif (converted := _convert(value, hints[name], prefix + name, found)) is not dataclasses.MISSING:
            yield name, converted
