"""Reading a run's logs into columns, while the run may still be writing them."""

import csv
import math
import re
from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.runs.log_rows import (
    LONGEST_CELL,
    ends_in_a_cell,
    episode_numbers,
    has_open_quote,
    metrics_numbers,
    split_episodes,
)

# These match the messages of `training.run`. They are not imported from it, because earlier releases' logs must match.
_STAMP = r"^\[[\d: -]+\] "
_START = re.compile(_STAMP + r"Starting (.*?) in (/.*)$", re.MULTILINE)
_END = re.compile(_STAMP + r"(?:Results are in |Failed: )", re.MULTILINE)
_RESUME = re.compile(_STAMP + r"Resuming from the checkpoint at ([\d,]+) steps$", re.MULTILINE)


@dataclass(frozen=True)
class Table:
    """The numbers in metrics.jsonl or episodes.csv, by column. Episodes may also have `role`, which is text."""

    columns: dict[str, np.ndarray]  # each [rows]; NaN where a row lacks the value
    damaged: int = 0  # how many rows were left out

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self.columns["steps"]), math.nan)

    def last(self, name: str) -> float:
        """Return the latest value of a running total, or 0 if there are no rows."""
        return float(np.nanmax(self[name], initial=0))


@dataclass(frozen=True)
class Starts:
    """The facts about a run's starts that only train.log holds."""

    environment: str  # its name, which the configuration lacks if `pipeline.train` was given a factory
    folders: set[str]  # the paths that the run folder has had
    resumed_at: list[int]  # steps
    last_is_open: bool  # the latest start has logged no ending

    @classmethod
    def read(cls, path: Path) -> Self:
        text = _content(path).decode(errors="replace")
        starts = list(_START.finditer(text))
        return cls(
            environment=starts[-1][1] if starts else "",
            folders={start[2] for start in starts},
            resumed_at=sorted({int(steps.replace(",", "")) for steps in _RESUME.findall(text)}),
            last_is_open=bool(starts) and not _END.search(text, starts[-1].end()),
        )


def read_episodes(path: Path, log_keys: int) -> Table:
    """Read episodes.csv of a run with this many `env.log_keys`. One of those may be named `role` too."""
    rows = _whole_rows(split_episodes(_content(path)))
    header = _cells(rows.pop(0)) if rows and episode_numbers(rows[0]) is None else []
    columns: dict[str, np.ndarray] = dict(zip(EPISODE_COLUMNS, _episode_table(rows).T, strict=True))
    if header[len(EPISODE_COLUMNS) + log_keys :] == ["role"]:
        roles = [cells[-1] if len(cells) == len(header) else "" for cells in map(_cells, rows)]
        columns["role"] = np.array(roles, dtype=object)
        columns["steps"][columns["role"] == ""] = math.nan  # which counts the row as damaged
    return _to_table(columns)


def read_metrics(path: Path) -> Table:
    lines = _content(path).split(b"\n")[:-1]  # what follows the last line end is being written
    columns: defaultdict[str, array] = defaultdict(lambda: array("d", [math.nan]) * len(lines))
    for number, line in enumerate(lines):
        # A damaged row is left without steps, by which it is counted.
        for name, value in (metrics_numbers(line) or {}).items():
            columns[name][number] = value
    return _to_table({name: np.array(columns[name]) for name in ("steps", "seconds", *columns)})


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:  # the run has not got that far
        return b""


def _cells(row: bytes) -> list[str]:
    """Return the cells of one row of episodes.csv, or none if it is damaged."""
    try:
        return next(csv.reader([row.decode(errors="replace")]))
    except csv.Error:
        return []


def _whole_rows(rows: list[bytes]) -> list[bytes]:
    """Return the rows without a half-written last one, which may have had line ends inside a quoted cell."""
    for start in range(max(len(rows) - LONGEST_CELL - 1, 0), len(rows)):
        if has_open_quote(rows[start]) and ends_in_a_cell(b"".join(rows[start:])):
            return rows[:start]
    return rows[:-1] if rows and not rows[-1].endswith(b"\n") else rows


def _episode_table(rows: list[bytes]) -> np.ndarray:
    """Return the rows' numbers, [rows, columns], with NaN for a damaged row."""
    width = len(EPISODE_COLUMNS)
    if rows and episode_numbers(rows[0]) and not any(map(has_open_quote, rows)):
        with suppress(ValueError):  # this is faster, but it fails at a damaged row and skips a blank one
            table = np.loadtxt(rows, delimiter=",", comments=None, usecols=range(width), ndmin=2, encoding="latin-1")
            if len(table) == len(rows):
                return table
    damaged = [math.nan] * width
    return np.fromiter((episode_numbers(row) or damaged for row in rows), np.dtype((float, width)))


def _is_out_of_line(steps: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return which rows have fewer steps than the rows on both sides, although the clock has gone on."""
    found = np.zeros(len(steps), bool)
    found[1:-1] = (steps[1:-1] < steps[:-2]) & (steps[:-2] <= steps[2:]) & (seconds[1:-1] >= seconds[:-2])
    return found


def _to_table(columns: dict[str, np.ndarray]) -> Table:
    """Return the rows that are not damaged or superseded. Where steps go back, a resume has trained them again."""
    intact = np.flatnonzero(np.isfinite(columns["steps"]) & np.isfinite(columns["seconds"]))
    # A row that has lost a digit must not pass for a resume, and supersede all before it.
    intact = intact[~_is_out_of_line(columns["steps"][intact], columns["seconds"][intact])]
    steps = columns["steps"][intact]
    following = np.r_[steps, math.inf][1:]
    goes_back_to = np.where(following < steps, following, math.inf)
    superseded = steps >= np.minimum.accumulate(goes_back_to[::-1])[::-1]
    kept = {name: column[intact[~superseded]] for name, column in columns.items()}
    kept["seconds"] = np.maximum.accumulate(kept["seconds"])
    return Table(kept, len(columns["steps"]) - len(intact))
