"""Checks for callbacks' arguments, which come from YAML and the command line with no schema."""

import math
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError


def unquoted(value: Any) -> Any:
    """A number that came as text, in quotes or from `${oc.env:NAME}`, as that number. Anything else as it is."""
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value) if value.isdecimal() else float(value)
    return value


def number(name: str, value: Any, above: float = -math.inf) -> float:
    value = unquoted(value)
    if not _is_number(value) or not value > above:
        raise ConfigError(f"{name}={value} is not allowed. Use a number{f' above {above}' * math.isfinite(above)}.")
    return float(value)


def whole_number(name: str, value: Any, least: int) -> int:
    value = unquoted(value)
    if not _is_number(value) or not math.isfinite(value) or value % 1 or value < least:
        raise ConfigError(f"{name}={value} is not allowed. Use a whole number, {least} or more.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ConfigError(f"{name}={value} is not allowed. Use true or false.")
    return bool(value)


def optional_path(name: str, value: Any) -> Path | None:
    if value is not None and not isinstance(value, str | Path):
        raise ConfigError(f"{name}={value} is not allowed. Use a folder's path, in quotes, or null.")
    return None if value is None else Path(value).expanduser().absolute()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
