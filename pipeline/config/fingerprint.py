"""Telling environment factories apart in a way that holds from one process to the next, which pickles do not."""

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

_DEPTH = 6  # also ends cycles


def fingerprint(thing: Any, depth: int = _DEPTH) -> str:
    """A factory's name and the plain values that it holds or refers to. Any other object counts by its type."""
    if thing is None or isinstance(thing, str | bytes | Number | PurePath | Enum | range):
        return repr(thing)
    named = thing if isinstance(thing, type | FunctionType) else type(thing)
    parts = [fingerprint(part, depth - 1) for part in _parts(thing)] if depth else []
    ordered = sorted(parts) if isinstance(thing, set | frozenset | Mapping) else parts
    return f"{named.__module__}.{named.__qualname__}({','.join(ordered)})"


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, type):
        return []
    if isinstance(thing, list | tuple | set | frozenset):
        return list(thing)
    if isinstance(thing, Mapping):
        with suppress(Exception):  # a configuration with a missing value, say, counts by its type
            return list(thing.items())
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.items()]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, CodeType):
        return [*thing.co_names, *thing.co_consts]
    if isinstance(thing, FunctionType):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_referred_to(thing)]
    if dataclasses.is_dataclass(thing):
        return [getattr(thing, field.name, None) for field in dataclasses.fields(thing)]
    if isinstance(thing, Namespace | SimpleNamespace) or callable(thing):
        return list(getattr(thing, "__dict__", {}).values())
    return []


def _referred_to(function: FunctionType) -> list[Any]:
    found = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            found.append(cell.cell_contents)
    # A script's loop variable is a global. A library's globals are caches and registries, which change as it runs.
    if function.__module__ == "__main__":
        found += [function.__globals__.get(name) for name in function.__code__.co_names]
    return found
