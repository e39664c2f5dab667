"""A description of an environment factory that is the same in every process, which its pickle is not."""

import dataclasses
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

_MAX_DEPTH = 6  # this also ends cycles


def fingerprint(value: Any, depth: int = _MAX_DEPTH) -> str:
    """Return a factory's name and the plain values that it holds or refers to. Other objects count by their types."""
    if value is None or isinstance(value, str | bytes | Number | PurePath | Enum | range):
        return repr(value)
    named = value if isinstance(value, type | FunctionType) else type(value)
    parts = [fingerprint(part, depth - 1) for part in _parts(value)] if depth > 0 else []
    ordered = sorted(parts) if isinstance(value, set | frozenset | Mapping) else parts
    return f"{named.__module__}.{named.__qualname__}({','.join(ordered)})"


def _parts(value: Any) -> list[Any]:
    """Return the objects inside `value` that count towards its fingerprint."""
    if isinstance(value, type):
        return []
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        with suppress(Exception):  # a configuration with a missing value, say, counts by its type
            return list(value.items())
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [*value.co_names, *value.co_consts]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *_referred_to(value)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if isinstance(value, Namespace | SimpleNamespace) or callable(value):
        return list(getattr(value, "__dict__", {}).values())
    return []


def _referred_to(function: FunctionType) -> list[Any]:
    """Return the values in a function's closure and, for a function of the script, the globals that it names."""
    found = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not assigned yet
            found.append(cell.cell_contents)
    # A script's loop variable is a global. A library's globals are caches and registries, which change as it runs.
    if function.__module__ == "__main__":
        found += [function.__globals__.get(name) for name in function.__code__.co_names]
    return found
