"""Reading a run's logs into columns, while the run may still be writing them."""

import csv
import io
import json
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.config.schema import EPISODE_COLUMNS

# These match the messages of `training.run`. They are not imported from it, because earlier releases' logs must match.
_STAMP = r"^\[[\d: -]+\] "
_START = re.compile(_STAMP + r"Starting (.*?) in (/.*)$", re.MULTILINE)
_END = re.compile(_STAMP + r"(?:Results are in |Failed: )", re.MULTILINE)
_RESUME = re.compile(_STAMP + r"Resuming from the checkpoint at ([\d,]+) steps$", re.MULTILINE)


@dataclass(frozen=True)
class Table:
    """The numbers in metrics.jsonl or episodes.csv, by column."""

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


def read_episodes(path: Path) -> Table:
    # The writer may leave a cell with a carriage return unquoted.
    body = _whole_rows(_content(path).replace(b"\r", b" ")).partition(b"\n")[2]
    width = len(EPISODE_COLUMNS)
    rows = np.empty((0, width))  # [episodes, width]
    if body.strip():
        try:
            text = io.TextIOWrapper(io.BytesIO(body), "latin-1")  # any bytes will do: only the numbers are read
            rows = np.loadtxt(text, delimiter=",", quotechar='"', comments=None, usecols=range(width), ndmin=2)
        except ValueError:
            rows = np.fromiter(_parse_row_by_row(body, width), np.dtype((float, width)))
    return _to_table(dict(zip(EPISODE_COLUMNS, rows.T, strict=True)))


def read_metrics(path: Path) -> Table:
    lines = _content(path).split(b"\n")[:-1]  # what follows the last line end is being written
    columns: defaultdict[str, array] = defaultdict(lambda: array("d", [math.nan]) * len(lines))
    for number, line in enumerate(lines):
        try:
            for name, value in json.loads(line).items():
                if isinstance(value, int | float):
                    columns[name][number] = value
        except (ValueError, AttributeError):
            continue  # the row has no steps, and so is counted as damaged
    return _to_table({name: np.array(columns[name]) for name in ("steps", "seconds", *columns)})


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:  # the run has not got that far
        return b""


def _whole_rows(content: bytes) -> bytes:
    """Return the content without a half-written last row, which may end at a line end inside a quoted cell."""
    end = content.rfind(b"\n") + 1
    quotes = content.count(b'"', 0, end)
    while quotes % 2 == 1:
        earlier = content.rfind(b"\n", 0, end - 1) + 1
        quotes -= content.count(b'"', earlier, end)
        end = earlier
    return content[:end]


def _parse_row_by_row(body: bytes, width: int) -> Iterator[list[float]]:
    """Yield the numbers of each row, with NaN for a damaged row. This is slower than `np.loadtxt`."""
    for cells in csv.reader(io.StringIO(body.replace(b"\0", b"").decode("latin-1"))):
        try:
            yield [float(cells[column]) for column in range(width)]
        except (ValueError, IndexError):
            yield [math.nan] * width


def _to_table(columns: dict[str, np.ndarray]) -> Table:
    """Return the rows that are not damaged or superseded. Where steps go back, a resume has trained them again."""
    intact = np.flatnonzero(np.isfinite(columns["steps"]) & np.isfinite(columns["seconds"]))
    steps = columns["steps"][intact]
    following = np.r_[steps, math.inf][1:]
    goes_back_to = np.where(following < steps, following, math.inf)
    superseded = steps >= np.minimum.accumulate(goes_back_to[::-1])[::-1]
    kept = {name: column[intact[~superseded]] for name, column in columns.items()}
    kept["seconds"] = np.maximum.accumulate(kept["seconds"])
    return Table(kept, len(columns["steps"]) - len(intact))
