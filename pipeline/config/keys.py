"""The messages for a key that is not a setting, an option that a group lacks, and a value that cannot be resolved."""

import dataclasses
import difflib
import re
from collections.abc import Sequence

from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pipeline.config import other_names
from pipeline.config.schema import Config

# Words that are less alike than this are different words: td3 is no misspelling of a3c.
_MISSPELT = 0.8
# A lab may well have a key of its own with the name of one of these.
_COMMON_WORDS = ("env.name", "env.id", "env.kwargs", "algo.kwargs", "algo._target_", "hydra.")


def explain_unknown(key: str, value: object) -> str:
    """Return the message for a key that is not a setting, with the setting that was meant if there is one."""
    meant = _meant_by(key)
    fix = f"Did you mean {' or '.join(meant)}?"
    if not meant:
        fix = "It is unsupported. `pipeline train --cfg job` lists the settings."
    shown = "" if isinstance(value, dict | None) else f", so it cannot be {value}"
    return f"{key} is not a setting{shown}. {fix}"


def explain_option(group: str, option: str, options: Sequence[str]) -> str:
    """Return the message for a choice that a group, such as `algo`, does not have."""
    word = option.lower()
    meant = other_names.OPTIONS.get(group, {}).get(word) or next(iter(_misspelt(word, options)), None)
    related = other_names.RELATED_OPTIONS.get(group, {}).get(word)
    if group == "env" and re.search(r"-v\d+$", option):
        hint = f"For a Gymnasium id, write env.id={option}."
    elif meant:
        hint = f"Did you mean {meant}?"
    elif related:
        hint = f"It is unsupported, and its nearest relative is {group}={related}."
    else:
        hint = "It is unsupported. A file of your own needs --config-dir, and must end in .yaml."
    return f"{group}={option} is not an option. {hint} The options are: {', '.join(options)}."


def is_meant_as_setting(key: str) -> bool:
    """Return whether an unknown key is a misspelt or misplaced setting, or one of another trainer's."""
    is_others = key.rpartition(".")[2] in other_names.UNSUPPORTED_SETTINGS
    return is_others or any(not name.startswith(_COMMON_WORDS) for name in _meant_by(key))


def _meant_by(key: str) -> list[str]:
    """Return the settings that a key may stand for: by another trainer's name, in another section, or misspelt."""
    known = _known_keys()
    last = key.rpartition(".")[2].replace("-", "_")
    if last in other_names.SETTINGS:
        return [other_names.SETTINGS[last]]
    if last in other_names.UNSUPPORTED_SETTINGS:
        return []
    # Only the last words are compared, since a shared section would make any two short names alike.
    words = _misspelt(last, [name.rpartition(".")[2] for name in known])
    return [name for name in known if name.rpartition(".")[2] in words]


def _misspelt(word: str, choices: Sequence[str]) -> list[str]:
    """Return the choice that the word is, or is a misspelling of, or else nothing."""
    swapped = (word[:index] + word[index + 1] + word[index] + word[index + 2 :] for index in range(len(word) - 1))
    return difflib.get_close_matches(word, choices, n=1, cutoff=_MISSPELT) or [
        each for each in swapped if each in choices
    ]


def _known_keys() -> list[str]:
    known = ["hydra.run.dir", "hydra.sweep.dir"]
    for name, default in dataclasses.asdict(Config()).items():
        known.append(name)
        if isinstance(default, dict):
            known += [f"{name}.{inner}" for inner in default]
    return known


def explain_value(error: OmegaConfBaseException, overrides: Sequence[str]) -> str:
    """Return the message for a value that is missing or whose ${...} cannot be resolved."""
    key = error.full_key
    if isinstance(error, MissingMandatoryValue):
        return f"{key} has no default. Add {key}=VALUE."
    if key:
        typed = [override for override in overrides if override.lstrip("+").startswith(f"{key}=")]
    else:
        typed = [override for override in overrides if "${" in override]
    return (
        f"{', '.join(typed) or key or 'A setting'}: {first_line(error)}. "
        r"${...} takes another setting, as in ${seed}, or a variable, as in ${oc.env:HOME}. For plain text, write \${."
    )


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")
