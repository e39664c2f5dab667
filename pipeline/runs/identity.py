"""Telling a run's own files from another run's, where several runs are given the same path."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pipeline.config.changes import MAY_CHANGE_ON_RESUME, changes
from pipeline.config.parse import parse_config
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.runs.checkpoint_file import peek_at_fields

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint

RUN_ID = "run_id"  # the key in a checkpoint's progress, and in the evaluations' files
_ADOPTED = "from-"  # starts the id of a run that was begun by a release without ids
# A resume accepts other values for these too: `env` may name the time, and `model.images` is filled in on loading.
_MAY_DIFFER = {*MAY_CHANGE_ON_RESUME, "env", "model.images"}


@dataclass(frozen=True)
class RunIdentity:
    """A run's id, which stays the same over all of its starts, and the settings that it was launched with."""

    run_id: str
    config: Config

    @classmethod
    def of(cls, config: Config, resumed: "Checkpoint | None") -> Self:
        if resumed is None:
            return cls(secrets.token_hex(8), config)
        # Not random, so that a start that is killed before its first checkpoint has the same id as the next one.
        adopted = f"{_ADOPTED}{config.seed}-{resumed.progress['seconds']}"
        return cls(resumed.progress.get(RUN_ID, adopted), config)

    @property
    def began_without_id(self) -> bool:
        """Whether a file that names no run may be this run's."""
        return self.run_id.startswith(_ADOPTED)

    def wrote(self, checkpoint: Path) -> bool:
        """Return whether this run wrote that checkpoint. One that cannot be read may be anybody's."""
        try:
            fields = peek_at_fields(checkpoint)
            if RUN_ID in fields["progress"] or not self.began_without_id:
                return fields["progress"].get(RUN_ID) == self.run_id
            stored = parse_config(fields["config"])
        except (ConfigError, KeyError, TypeError, AttributeError):
            return False
        return stored.env.id == self.config.env.id and not changes(stored, self.config, _MAY_DIFFER)
