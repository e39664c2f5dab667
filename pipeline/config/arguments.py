"""Checks for the arguments of callbacks, environments and heads, which no schema covers."""

import math
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError


def unquoted(value: Any) -> Any:
    """Return text that spells a number, as `${oc.env:NAME}` gives, as that number. Return other values unchanged."""
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value) if value.isdecimal() else float(value)
    return value


def number(name: str, value: Any, above: float = -math.inf) -> float:
    """Return the argument as a float, or raise if it is not a number greater than `above`."""
    value = unquoted(value)
    if not _is_number(value) or not value > above:
        expected = f"a number above {above}" if math.isfinite(above) else "a number"
        raise ConfigError(f"{name}={value} is not allowed. Use {expected}.")
    return float(value)


def whole_number(name: str, value: Any, least: int) -> int:
    """Return the argument as an int, or raise if it is not a whole number of `least` or more."""
    value = unquoted(value)
    if not _is_number(value) or not math.isfinite(value) or value % 1 != 0 or value < least:
        raise ConfigError(f"{name}={value} is not allowed. Use a whole number, {least} or more.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return the argument as a bool, or raise if it is neither true nor false."""
    if value not in (True, False):
        raise ConfigError(f"{name}={value} is not allowed. Use true or false.")
    return bool(value)


def optional_path(name: str, value: Any) -> Path | None:
    """Return the argument as an absolute path, or None if it is null."""
    if value is not None and not isinstance(value, str | Path):
        raise ConfigError(f"{name}={value} is not allowed. Use a folder's path, in quotes, or null.")
    return None if value is None else Path(value).expanduser().absolute()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
