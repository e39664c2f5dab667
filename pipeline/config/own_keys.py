"""Telling a lab's own keys, which may stand beside the settings, from mistakes in the settings."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.changes import leaves
from pipeline.config.keys import explain_value, is_meant_as_setting
from pipeline.config.schema import Config
from pipeline.errors import ConfigError

_OURS = {"hydra", *(field.name for field in dataclasses.fields(Config))}


def own_keys(settings: DictConfig, typed: Collection[str]) -> list[str]:
    """Return the top-level keys that are the user's own. `typed` are the dotted keys that were given as overrides.

    A key that a setting refers to is the user's. Otherwise one that looks like a setting is a mistake, and so is a
    single value that only an override has added, since Hydra answers every misspelt override by suggesting a plus.
    """
    content: Any = OmegaConf.to_container(settings)
    texts = " ".join(text for _, text in leaves(content))
    own = []
    for key in (key for key in content if str(key).partition(".")[0] not in _OURS):
        is_referred_to = re.search(rf"\$\{{\s*{re.escape(str(key))}[.\[}}]", texts)
        inner = [each for each in typed if each.startswith(f"{key}.")]
        is_lone_value = key in typed and not isinstance(content[key], dict)
        if is_referred_to or not (is_lone_value or any(map(is_meant_as_setting, [str(key), *inner]))):
            own.append(key)
    return own


def resolved_without(settings: DictConfig, own: Collection[str], overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Return the settings as plain values, without the user's own keys, which need to resolve only where used."""
    plain = {}
    try:
        for key in settings:
            if key not in own:
                value = settings[key]
                is_section = OmegaConf.is_config(value)
                plain[str(key)] = (
                    OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_section else value
                )
    except OmegaConfBaseException as error:
        raise ConfigError(explain_value(error, overrides)) from None
    return plain
