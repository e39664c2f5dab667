"""Comparing two configurations, key by key."""

import dataclasses
import json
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
}

_ABSENT = "not set"


def changes(before: Config, now: Config, ignoring: Collection[str]) -> dict[str, tuple[str, str]]:
    """Return each key that differs, with its old and new values. `ignoring` names keys or whole sections."""
    old = _as_stored(before)
    new = _as_stored(now)
    found = {}
    for key in sorted(old.keys() | new.keys()):
        old_value = old.get(key, _ABSENT)
        new_value = new.get(key, _ABSENT)
        is_ignored = any(f"{key}.".startswith(f"{name}.") for name in ignoring)
        if old_value != new_value and not is_ignored:
            found[key] = (old_value, new_value)
    return found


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
