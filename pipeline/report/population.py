"""Reading the history of population-based training from a sweep's pbt.csv."""

import csv
import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.errors import ConfigError

HISTORY = "pbt.csv"
MEMBER = "member"  # the report adds this setting to a member's, so that members never pass for seeds of one method

_COLUMNS = ["generation", "member", "parent", "steps", "score"]
_MEMBER_FOLDER = re.compile(r"member_(\d+)")
_BEST_FOLDER = "best"


class Turn(NamedTuple):
    """One member's training in one generation."""

    generation: int
    member: int
    parent: int | None  # the member whose weights it began with
    steps: int  # at the end
    score: float  # at the end; NaN if it has none
    values: dict[str, str]  # of the tuned keys


@dataclass(frozen=True)
class Population:
    """The history of one sweep."""

    path: Path
    keys: list[str]  # the tuned ones
    turns: dict[tuple[int, int], Turn]  # by generation and member, and in that order

    @classmethod
    def read(cls, sweep: Path) -> Self:
        path = sweep / HISTORY
        lines = path.read_text("utf-8-sig", "replace").splitlines(keepends=True)
        rows = csv.reader(line for line in lines if line.endswith("\n"))  # a line without an end is being written
        header = next(rows, _COLUMNS)
        if header[: len(_COLUMNS)] != _COLUMNS:
            raise ConfigError(f"Its header does not begin with {','.join(_COLUMNS)}.")
        keys = header[len(_COLUMNS) :]
        try:
            turns = [_turn(row, keys) for row in rows if row]
        except ValueError:
            raise ConfigError(f"Line {rows.line_num} is damaged. Mend it or delete it.") from None
        return cls(sweep, keys, dict(sorted({(turn.generation, turn.member): turn for turn in turns}.items())))

    def before(self, turn: Turn) -> Turn | None:
        """Return the turn whose weights this one began with."""
        return None if turn.parent is None else self.turns.get((turn.generation - 1, turn.parent))

    def segment(self, turn: Turn, key: str) -> tuple[list[int], list[str]]:
        """Return the steps and the values of a turn's part of a key's schedule, from the value that it took over."""
        value = turn.values[key]
        before = self.before(turn)
        if before is None:
            return [turn.steps if turn.generation else 0, turn.steps], [value, value]
        # A member takes over the step count with the weights.
        return [before.steps, before.steps, turn.steps], [before.values[key], value, value]

    def best_lineage(self) -> list[Turn]:
        """Return the turns that led to the highest score of the last generation that has one, oldest first."""
        scored = (turn for turn in self.turns.values() if math.isfinite(turn.score))
        turn = max(scored, key=lambda each: (each.generation, each.score), default=None)
        lineage = []
        while turn is not None:
            lineage.append(turn)
            turn = self.before(turn)
        return lineage[::-1]

    def settings_of(self, run: Path) -> dict[str, str]:
        """Return the settings that replace a run's stored ones, whose tuned values held for only one generation."""
        settings = dict.fromkeys(self.keys, json.dumps("PBT"))
        if match := _MEMBER_FOLDER.fullmatch(run.name):
            settings[MEMBER] = str(int(match[1]))
        return settings


def sweep_of(run: Path) -> Path | None:
    """Return the folder of the population that a run is a member or the best of, if there is one."""
    is_named_so = run.name == _BEST_FOLDER or _MEMBER_FOLDER.fullmatch(run.name)
    return run.parent if is_named_so and (run.parent / HISTORY).is_file() else None


def copies_among(runs: Collection[Path]) -> list[Path]:
    """Return each `best` folder whose population's members are among the runs too, since it repeats one of them."""
    with_members = {sweep_of(run) for run in runs if run.name != _BEST_FOLDER}
    return [run for run in runs if run.name == _BEST_FOLDER and run.parent in with_members]


def _turn(row: list[str], keys: list[str]) -> Turn:
    generation, member, parent, steps, score, *values = row
    return Turn(
        generation=int(generation),
        member=int(member),
        parent=int(parent) if parent else None,
        steps=int(steps),
        score=float(score) if score else math.nan,
        values=dict(zip(keys, values, strict=True)),
    )
