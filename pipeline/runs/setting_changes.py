"""changes.json: the settings that resumes have changed through `allow_changes`, and at which steps."""

import json
import logging
from typing import Any

from pipeline.config.changes import MAY_CHANGE_ON_RESUME, changes, is_under, stored_values
from pipeline.config.schema import Config
from pipeline.files import set_aside, write_atomically
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.folder import RunFolder

log = logging.getLogger(__name__)

CHANGES = "changes"  # their key in a checkpoint's progress


class SettingChanges:
    """The changes of all of a run's starts, the oldest first."""

    def __init__(self, config: Config, resumed: Checkpoint | None) -> None:
        self._allowed = config.allow_changes
        self._values = stored_values(config)
        self.newest: list[dict[str, Any]] = []  # this start's
        self.all: list[dict[str, Any]] = []
        if resumed:
            before = stored_values(resumed.config)
            self.newest = [
                {"steps": resumed.progress["steps"], "key": key, "old": before.get(key), "new": self._values.get(key)}
                for key in changes(resumed.config, config, ignoring=MAY_CHANGE_ON_RESUME)
                if is_under(key, self._allowed)
            ]
            self.all = [*resumed.progress.get(CHANGES, ()), *self.newest]

    def metrics(self) -> dict[str, float]:
        """Return the numbers among the settings that may change or have changed, for every row of metrics."""
        keys = {*self._allowed, *(change["key"] for change in self.all)}
        return {
            f"settings/{key}": value
            for key, value in self._values.items()
            if is_under(key, keys) and type(value) in (int, float)
        }

    def write(self, folder: RunFolder) -> None:
        for change in self.newest:
            log.info("From step {steps:,} on, {key} is {new}. It was {old}.".format(**change))
            scale = self._values.get(f"{change['key']}_final_scale", 1)
            if scale != 1:
                log.info("Its schedule goes on, and ends at %g times that (%s_final_scale).", scale, change["key"])
        with folder.writing():
            if self.all:
                write_atomically(folder.changes, (json.dumps(self.all, indent=2) + "\n").encode())
            else:  # any that is there is from after the checkpoint
                set_aside(folder.changes)
