"""The settings that callbacks have changed, as opposed to the configuration with which the run was launched."""

import copy
import json
from collections.abc import Collection, Mapping
from typing import Any

from pipeline.config.schema import Config

Changes = dict[str, Any]  # by dotted key

_SECTIONS = "algo", "model"
_BUDGETS = "total_steps", "max_seconds"


class LiveSettings:
    """The configuration, live and as launched. A checkpoint holds the latter, and the changes beside it."""

    def __init__(self, config: Config) -> None:
        self.live = config  # callbacks see it as `agent.config`
        self.launched = copy.deepcopy(config)
        self._keys = [f"{section}.{name}" for section in _SECTIONS for name in vars(getattr(config, section))]

    def to_store(self) -> Changes:
        """Return the changes that a resume should keep. Its budgets are those of the command that resumes."""
        return json.loads(json.dumps(self._changes(self._keys), default=_plain))

    def to_share(self) -> Changes:
        """Return the changes that other ranks must follow, which include the budgets that schedules go by."""
        return self._changes([*self._keys, *_BUDGETS])

    def adopt(self, changes: Mapping[str, Any]) -> None:
        """Make the live settings the launched ones with these changes."""
        for key in {*changes, *self.to_share()}:
            value = changes[key] if key in changes else getattr(*_locate(self.launched, key))
            section, name = _locate(self.live, key)
            setattr(section, name, copy.deepcopy(value))

    def _changes(self, keys: Collection[str]) -> Changes:
        values = {key: getattr(*_locate(self.live, key)) for key in keys}
        return {key: value for key, value in values.items() if value != getattr(*_locate(self.launched, key))}


def _locate(config: Config, key: str) -> tuple[Any, str]:
    """Return the object that holds a setting, and the name of its attribute."""
    section, _, name = key.rpartition(".")
    return getattr(config, section) if section else config, name


def _plain(value: Any) -> Any:
    """Convert a number or an array of numpy's or torch's, which a callback may well have computed."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
