"""How two configurations differ."""

import dataclasses
import json
from collections.abc import Collection, Iterator
from typing import Any

from pipeline.config.schema import Config

_ABSENT = "not set"


def changes(before: Config, now: Config, ignoring: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each key that differs, with both values. `ignoring` names keys or whole sections."""
    # As a checkpoint stores them, which turns a mapping's keys into text.
    old, new = (dict(leaves(json.loads(json.dumps(dataclasses.asdict(each), default=str)))) for each in (before, now))
    found = {}
    for key in sorted(old.keys() | new.keys()):
        values = old.get(key, _ABSENT), new.get(key, _ABSENT)
        if values[0] != values[1] and not any(f"{key}.".startswith(f"{name}.") for name in ignoring):
            found[key] = values
    return found


def volatile_keys(unresolved: Any) -> frozenset[str]:
    """The environment's settings that name the time or the job, and so differ when one command is given twice."""
    marks = "${now:", "${hydra:"
    return frozenset(key for key, text in leaves(unresolved) if key.startswith("env.") and any(map(text.count, marks)))


def leaves(section: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its value as JSON."""
    for name, value in section.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
