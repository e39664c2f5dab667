"""The tuning that a preset inherits from the presets in its defaults list.

conf/config.yaml finds a tuning file by the names of two presets, as in `tuned_algo/pendulum_appo`. Hydra cannot
follow a defaults list to the names of their parents, so this module does.
"""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf

from pipeline.config.hydra.stack import SourceStack

FIRST_INHERITING_VERSION = 3  # runs of earlier preset versions got a tuning file only by its own name
_TUNED_GROUPS = {"tuned_model": "model", "tuned_algo": "algo"}


class _File(NamedTuple):
    """One file of settings, without its defaults list."""

    name: str  # with its group, as in env/pendulum
    content: dict[str, Any]
    is_global: bool

    @property
    def option(self) -> str:
        return self.name.partition("/")[2]

    def section(self, group: str) -> Any:
        """Return what this file sets under the key `group`."""
        if self.is_global:
            return self.content.get(group)
        return self.content if self.name.startswith(f"{group}/") else None


def inherited_tuning(stack: SourceStack, tuning_name: str) -> dict[str, Any]:
    """Return the values that the presets of a name such as `tuned_algo/mine_appo` inherit.

    Tuning is applied after the presets, so a value that a child sets itself is left out of its parents' tuning.
    """
    folder, _, pair = tuning_name.partition("/")
    if folder not in _TUNED_GROUPS:
        return {}
    group = _TUNED_GROUPS[folder]
    envs, options = _presets_of(stack, group, pair)
    inherited: dict[str, Any] = {}
    for env_index, env in enumerate(envs):
        for option_index, option in enumerate(options):
            name = f"{folder}/{env.option}_{option.option}"
            if name == tuning_name:
                continue
            children = [*envs[env_index + 1 :], *options[option_index + 1 :]]
            for tuning in _with_parents(stack, name):
                values = tuning.content
                for child in children:
                    values = _without(values, child.section(group))
                inherited = _merged(inherited, values)
    return inherited


def _presets_of(stack: SourceStack, group: str, pair: str) -> tuple[list[_File], list[_File]]:
    """Return the files of both presets in a name such as `cartpole_novel_lstm`, where either may hold underscores."""
    words = pair.split("_")
    for count in range(1, len(words)):
        env = f"env/{'_'.join(words[:count])}"
        option = f"{group}/{'_'.join(words[count:])}"
        if stack.has(env) and stack.has(option):
            return list(_with_parents(stack, env)), list(_with_parents(stack, option))
    return [], []


def _with_parents(stack: SourceStack, name: str) -> Iterator[_File]:
    """Yield a file and those that it includes, in the order in which Hydra merges them."""
    loaded = stack.load(name)
    if loaded is None or not isinstance(loaded.config, DictConfig):
        return
    content: Any = OmegaConf.to_container(loaded.config)
    defaults = content.pop("defaults", [])
    if "_self_" not in defaults:
        defaults.append("_self_")
    for entry in defaults:
        if entry == "_self_":
            yield _File(name, content, is_global=loaded.header["package"] == "_global_")
        else:
            for parent in _included_by(entry, name):
                yield from _with_parents(stack, parent)


def _included_by(entry: Any, name: str) -> list[str]:
    """Return the files that one entry of the defaults list of the file `name` includes."""
    if isinstance(entry, str):
        paths = [entry.partition("@")[0]]
    else:
        ((key, choice),) = entry.items()
        *keywords, group = key.partition("@")[0].split()
        if "override" in keywords or choice is None:
            return []
        choices = choice if isinstance(choice, list) else [choice]
        paths = [f"{group}/{each}" for each in choices]
    folder = posixpath.dirname(name)
    return [posixpath.join(folder, path).lstrip("/").removesuffix(".yaml") for path in paths]


def _without(values: dict[str, Any], taken: Any) -> dict[str, Any]:
    """Return the values that `taken` does not set, at any depth."""
    if not isinstance(taken, dict):
        return values
    kept = {}
    for key, value in values.items():
        if key not in taken:
            kept[key] = value
        elif isinstance(value, dict) and isinstance(taken[key], dict):
            kept[key] = _without(value, taken[key])
    return kept


def _merged(first: dict[str, Any], second: dict[str, Any]) -> Any:
    return OmegaConf.to_container(OmegaConf.merge(first, second))
