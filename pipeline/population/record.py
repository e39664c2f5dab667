"""pbt.json: every generation of a population, from which the same command goes on."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.errors import ConfigError
from pipeline.files import read_if_present, require_readable_format, write_atomically

RECORD = "pbt.json"
_FORMAT = 1


@dataclass
class Outcome:
    """How a member stands at the end of a generation."""

    steps: int
    episodes: int
    score: float | None = None  # None if it failed, or if no episode ended in this generation
    has_failed: bool = False
    has_ended: bool = False  # before total_steps, by a target, a time limit or a callback of the user's


@dataclass
class Member:
    """One member in one generation."""

    parent: int | None  # the member whose weights it began from, and None in the first generation
    values: dict[str, str]  # of the tuned settings, as they are written in an override
    outcome: Outcome | None = None


@dataclass
class Generation:
    until: int  # the steps at which the members pause
    members: list[Member]
    is_copied: bool = False  # whether every member's folder is the one that it trains in

    @property
    def outcomes(self) -> list[Outcome]:
        """The members' outcomes, which are recorded all at once. The list is empty until then."""
        return [member.outcome for member in self.members if member.outcome]


@dataclass
class Record:
    """All that a population has decided and measured."""

    ranges: dict[str, str]
    overrides: list[str]  # of the latest command
    config: dict[str, Any]  # what the members share
    presets: int
    generations: list[Generation] = field(default_factory=list)
    best_from: int | None = None  # the generation whose best member has been copied to best/

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / RECORD
        content = read_if_present(path)
        if content is None:
            return None
        try:
            fields = json.loads(content)
            require_readable_format(path, fields.pop("format"), _FORMAT)
            return cls(**fields | {"generations": list(map(_generation_of, fields["generations"]))})
        except ConfigError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ConfigError(
                f"{path} is damaged ({error}). Restore it from a backup, or choose another hydra.sweep.dir. "
                "Each member's folder is still a run of its own."
            ) from None

    def write(self, folder: Path) -> None:
        fields = {"format": _FORMAT, **dataclasses.asdict(self)}
        write_atomically(folder / RECORD, json.dumps(fields, indent=1, default=str).encode())


def _generation_of(fields: dict[str, Any]) -> Generation:
    members = [
        Member(**each | {"outcome": each["outcome"] and Outcome(**each["outcome"])}) for each in fields["members"]
    ]
    return Generation(fields["until"], members, fields["is_copied"])
