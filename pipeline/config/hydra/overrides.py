"""Catching overrides that Hydra would misunderstand, or would refuse without saying how to fix them."""

import re
from collections.abc import Sequence
from typing import Any

from pipeline.config.hydra.grammar import key_of
from pipeline.config.keys import explain_option
from pipeline.config.presets import options_of
from pipeline.errors import ConfigError

# With any of these, the user's own files may choose a preset or add options.
_USER_FILE_KEYS = {"--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp", "hydra.searchpath"}


def prepare_arguments(arguments: Sequence[str]) -> list[str]:
    """Check a command's overrides and flags, and return them as Hydra should get them."""
    if _USER_FILE_KEYS.intersection(map(key_of, arguments)):
        return list(arguments)
    _refuse_unknown_callbacks(arguments)
    return _imply_gym(arguments)


def _imply_gym(arguments: Sequence[str]) -> list[str]:
    """Add `env=gym` if an environment is named without a preset, so that it does not get CartPole's settings."""
    keys = [key_of(argument) for argument in arguments]
    position = next((index for index, key in enumerate(keys) if key in ("env.id", "env.factory")), None)
    if position is None or "env" in keys:
        return list(arguments)
    return [*arguments[:position], "env=gym", *arguments[position:]]


def _refuse_unknown_callbacks(arguments: Sequence[str]) -> None:
    known = options_of("callbacks")
    for name in _selected_callbacks(arguments):
        if name not in known:
            raise ConfigError(explain_option("callbacks", name, known))


def refuse_dropped_callbacks(overrides: Sequence[str], composed: Any) -> None:
    """Raise if a selected callback is missing from the composed ones, which Hydra does not report."""
    if {"callbacks", "+callbacks"} <= {override.partition("=")[0] for override in overrides}:
        raise ConfigError(
            "callbacks=... and +callbacks=... are both given, and Hydra would drop the second. "
            "Name them all in one list: callbacks=[checkpoint,eval]."
        )
    selected = set(_selected_callbacks(overrides))
    if isinstance(composed, list):
        files_kept = 1
    elif isinstance(composed, dict) and "id" in composed:
        files_kept = len(composed.keys() - {"args"})
    else:
        return
    if files_kept < len(selected):
        raise ConfigError(
            f"Of the files for {', '.join(sorted(selected))}, Hydra lets one replace another. "
            "Put each file's content under a top key of its own, such as its name."
        )


def _selected_callbacks(arguments: Sequence[str]) -> list[str]:
    """Return the callbacks that are selected by plain names or lists. Other forms, such as globs, are left to Hydra."""
    values = (re.fullmatch(r"\+?callbacks=([\w\s,\[\]]*)", argument) for argument in arguments)
    return [name for value in values if value for name in re.findall(r"\w+", value[1])]
