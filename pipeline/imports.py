"""Importing, and finding the classes and functions that a configuration names."""

import functools
import gc
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.errors import ConfigError, did_you_mean


@contextmanager
def gc_frozen() -> Iterator[None]:
    """Turn the garbage collector off for the block, then exempt all existing objects from collection.

    This speeds up the start of our own processes. Do not use it in a user's process.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def add_to_path(directory: Path) -> None:
    """Let modules in `directory` be imported, without hiding installed ones."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def import_module(module: str, setting: str) -> ModuleType:
    """Import the module that `setting` names. An error inside the module keeps its traceback."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ConfigError(
            f"{setting}: there is no module {error.name}. "
            "Install it, or run from the directory that holds it. Name it without .py."
        ) from None


def import_callable(name: str, setting: str) -> Callable[..., Any]:
    """Import `module:attribute` or `module.attribute`."""
    module, _, attribute = name.partition(":") if ":" in name else name.rpartition(".")
    if not all(word.isidentifier() for word in f"{module}.{attribute}".split(".")):
        raise ConfigError(f"{setting}={name} is not an import path. Write it as module:name.")
    found: Any = import_module(module, f"{setting}={name}")
    for word in attribute.split("."):
        if not hasattr(found, word):
            hint = did_you_mean(word, dir(found)) or " Check the spelling."
            raise ConfigError(f"{setting}={name}: {module} has no {attribute}.{hint}")
        found = getattr(found, word)
    if not callable(found):
        raise ConfigError(f"{setting}={name} is a {type(found).__name__}. Name a class or a function.")
    return found


def bind_target(entry: Mapping[str, Any], setting: str) -> functools.partial:
    """Turn `{_target_: module.Class, **arguments}` into a callable that lacks only the class's first argument."""
    arguments = dict(entry)
    target = import_callable(arguments.pop("_target_"), f"{setting}._target_")
    check_arguments(target, arguments, setting, positional=1)
    # YAML has no tuples, and some of Gymnasium's wrappers insist on them.
    for name, parameter in inspect.signature(target).parameters.items():
        if isinstance(arguments.get(name), list) and "tuple" in str(parameter.annotation).lower():
            arguments[name] = tuple(arguments[name])
    return functools.partial(target, **arguments)


def check_arguments(
    target: Callable[..., Any], arguments: Mapping[str, Any], setting: str, positional: int = 0
) -> None:
    """Raise `ConfigError` unless `target` accepts these keyword arguments after `positional` positional ones."""
    signature = inspect.signature(target)
    name = getattr(target, "__name__", target)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        known = list(signature.parameters)[positional:]
        for key in arguments:
            if key not in known:
                hint = did_you_mean(key, known) or f" It takes: {', '.join(known) or 'nothing'}."
                raise ConfigError(f"{setting}: {name} has no argument {key}.{hint}")
    try:
        signature.bind(*[None] * positional, **arguments)
    except TypeError as error:
        raise ConfigError(f"{setting}: {name} cannot be called ({error}). It takes {signature}.") from None


def require_extra(extra: str, module: str, user: str) -> None:
    """Raise `ConfigError`, saying that `user` needs the extra, unless `module` is installed."""
    package = module.partition(".")[0]  # looking inside a missing one would raise
    if importlib.util.find_spec(package) is None or importlib.util.find_spec(module) is None:
        raise ConfigError(
            f"{user} needs the {extra} extra. "
            f"In the project's folder, run: {sys.executable} -m pip install '.[{extra}]'"
        )
