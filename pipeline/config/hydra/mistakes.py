"""Turning the errors of Hydra and OmegaConf into short messages that say how to fix the command."""

import re
import sys
from collections.abc import Sequence

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pipeline.config.hydra.grammar import explain_grammar
from pipeline.config.keys import explain_option, explain_unknown, explain_value, first_line
from pipeline.errors import ConfigError

# The errors that composing raises. Hydra refuses a malformed defaults list with a plain ValueError.
COMPOSING_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, ValueError, RecursionError)
# The sections whose keys the schema does not list.
_OPEN_SECTIONS = (
    "algo.kwargs.",
    "callbacks.",
    "env.kwargs.",
    "env.scripts.",
    "model.auxiliary.",
    "model.encoder.",
    "model.memory.",
    "policies.",
)


def explain(error: Exception, overrides: Sequence[str] = ()) -> ConfigError:
    """Return the `ConfigError` to raise in place of an error from composing."""
    return error if isinstance(error, ConfigError) else ConfigError(_message(error, overrides))


def _message(error: BaseException, overrides: Sequence[str]) -> str:
    text = re.split(r"\n+(?:Config search path|Search path)", str(error))[0].strip()
    if isinstance(error, OverrideParseException):
        return explain_grammar(error)
    if isinstance(error, UnicodeEncodeError):
        return (
            f"{error.object!a} cannot be written in this locale, whose encoding is {sys.getfilesystemencoding()}. "
            "Set LC_ALL=C.UTF-8 or PYTHONUTF8=1, or choose a name in ASCII."
        )
    if isinstance(error, RecursionError):
        return "The settings are nested too deeply, or a file or a value includes itself. Flatten them."
    if isinstance(error, OmegaConfBaseException):
        return explain_value(error, overrides)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return explain_option(group, option, error.options)
    unknown = re.match(r"Could not override '(?P<key>.*)'\.\s+To append to your config use \+[^=]*=(?P<value>.*)", text)
    if unknown:
        return _unknown_key(unknown["key"], unknown["value"])
    ambiguous = re.match(r"Ambiguous value for argument '(?P<key>[^=]*)=(?P<value>.*)'", text)
    if ambiguous:
        return _several_values(ambiguous["key"], ambiguous["value"])
    cause = error.__cause__
    if isinstance(cause, OmegaConfBaseException):
        return f"{text}: {first_line(cause)}" if text else explain_value(cause, overrides)
    return " ".join(text.split())


def _several_values(key: str, value: str) -> str:
    return (
        f"{key}={value} has several values. For a sweep, use pipeline train -m; for a list, {key}=[{value}]; "
        f"""for text, '{key}="{value}"'. Numbers have no commas: 0.5, 1_000_000."""
    )


def _unknown_key(key: str, value: str) -> str:
    if key.startswith("callbacks."):
        return (
            f"{key}={value} is not in the selected callbacks. Check the spelling, select the callback with "
            f"+callbacks={key.split('.')[1]}, or add an argument that its file lacks with +{key}={value}."
        )
    if key.startswith(_OPEN_SECTIONS):
        return f"{key} is a new key. Add it with a plus: +{key}={value}"
    if key.startswith("hydra") and key.count(".") > 1 and not key.startswith(("hydra.run", "hydra.sweep.")):
        return f"{key} is not a setting, so it cannot be {value}. `pipeline train --cfg hydra` lists Hydra's."
    return explain_unknown(key, value)
