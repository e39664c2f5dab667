"""Overrides that Hydra would take in a way that the user did not mean, or refuse without a cure."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.config.grammar import key_of
from pipeline.errors import ConfigError, did_you_mean

# With any of these, the user's own files may choose a preset or add options.
_OWN_FILES = {"--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp", "hydra.searchpath"}


def imply_gym(arguments: Sequence[str]) -> list[str]:
    """An environment that is named without a preset gets the general settings, and not CartPole's."""
    keys = [key_of(argument) for argument in arguments]
    naming = [place for place, key in enumerate(keys) if key in ("env.id", "env.factory")]
    if not naming or "env" in keys or _OWN_FILES.intersection(keys):
        return list(arguments)
    return [*arguments[: naming[0]], "env=gym", *arguments[naming[0] :]]


def refuse_unknown_callbacks(arguments: Sequence[str], conf: Path) -> None:
    if _OWN_FILES.intersection(map(key_of, arguments)):
        return
    known = sorted(path.stem for path in (conf / "callbacks").glob("*.yaml"))
    for name in _selected_callbacks(arguments):
        if name not in known:
            hint = did_you_mean(name, known) or f" Use --config-dir for your own, or one of: {', '.join(known)}."
            raise ConfigError(f"callbacks has no option {name}.{hint}")


def refuse_dropped_callbacks(overrides: Sequence[str], composed: Any) -> None:
    if {"callbacks", "+callbacks"} <= {override.partition("=")[0] for override in overrides}:
        raise ConfigError(
            "callbacks=... and +callbacks=... are both given, and Hydra would drop the second. "
            "Name them all in one list: callbacks=[checkpoint,eval]."
        )
    selected = set(_selected_callbacks(overrides))
    if isinstance(composed, list):
        files = 1
    elif isinstance(composed, dict) and "id" in composed:
        files = len(composed.keys() - {"args"})
    else:
        return
    if files < len(selected):
        raise ConfigError(
            f"Of the files for {', '.join(sorted(selected))}, Hydra lets one replace another. "
            "Put each file's content under a top key of its own, such as its name."
        )


def _selected_callbacks(arguments: Sequence[str]) -> list[str]:
    """Only from plain names and lists of them. Anything cleverer, such as a glob, is left to Hydra."""
    values = (re.fullmatch(r"\+?callbacks=([\w\s,\[\]]*)", argument) for argument in arguments)
    return [name for value in values if value for name in re.findall(r"\w+", value[1])]
