"""Comparing two configurations, key by key."""

import dataclasses
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from pipeline.config.schema import Config

MAY_CHANGE_ON_RESUME = {
    "total_steps",
    "max_seconds",
    "target_return",
    "topology",
    "device",
    "recovery",
    "callbacks",
    "snapshots",
    "allow_changes",
}
# What a checkpoint or a log holds would not fit another value of these.
_NEVER_CHANGE = (
    "algo._target_",
    "algo.optimizer._target_",
    "deterministic",
    "env.log_keys",
    "env.roles",
    "init_from",
    "init_strict",
    "model.conv_features",
    "model.convolutions",
    "model.core",
    "model.critic",
    "model.critic_hidden",
    "model.critic_only",
    "model.distribution",
    "model.hidden",
    "model.lstm",
    "model.memory.widths",
    "model.previous_action",
    "model.previous_reward",
    "model.shared_encoder",
    "model.state_dependent_std",
    "model.targets",
)
_FIXED_TIMETABLE = "algo.rollout", "algo.batch_size", "algo.minibatches", "env.num_envs", "seed"

_ABSENT = "not set"


def changes(before: Config, now: Config, ignoring: Collection[str]) -> dict[str, tuple[str, str]]:
    """Return each key that differs, with its old and new values. `ignoring` names keys or whole sections."""
    old = _as_stored(before)
    new = _as_stored(now)
    found = {}
    for key in sorted(old.keys() | new.keys()):
        old_value = old.get(key, _ABSENT)
        new_value = new.get(key, _ABSENT)
        if old_value != new_value and not is_under(key, ignoring):
            found[key] = (old_value, new_value)
    return found


def is_under(key: str, names: Collection[str]) -> bool:
    """Return whether a dotted key is one of `names`, or lies in a section that is."""
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def can_be_allowed(key: str, config: Config) -> bool:
    """Return whether a run could go on with a new value of that setting, if `allow_changes` names it."""
    key = re.sub(r"^policies\.[^.]+\.", "", key)
    fixed = (*_NEVER_CHANGE, *_FIXED_TIMETABLE) if config.deterministic else _NEVER_CHANGE
    return key != "algo.optimizer" and not is_under(key, fixed)


def stored_values(config: Config) -> dict[str, Any]:
    """Return the values by dotted key, as they come back from a checkpoint."""
    return {key: json.loads(text) for key, text in _as_stored(config).items()}


def _as_stored(config: Config) -> dict[str, str]:
    """Return the values by dotted key as a checkpoint stores them, which turns a mapping's keys into text."""
    return dict(leaves(json.loads(json.dumps(dataclasses.asdict(config), default=str))))


def volatile_keys(unresolved: Any) -> frozenset[str]:
    """Return the `env.` keys whose values name the time or the job, and so differ when a command is given twice."""
    env_settings = {key: text for key, text in leaves(unresolved) if key.startswith("env.")}
    return frozenset(key for key, text in env_settings.items() if "${now:" in text or "${hydra:" in text)


def leaves(section: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each dotted key, with its value as JSON."""
    for name, value in section.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
