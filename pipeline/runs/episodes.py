"""episodes.csv, and the running mean of the returns in it."""

import csv
import io
import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.runs.log_file import LogFile

WINDOW = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Episodes:
    """Episodes that ended, oldest first."""

    agents: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    logs: dict[str, list[str]] = field(default_factory=dict)  # env.log_keys; "" where the info lacked one
    opponents: list[int] = field(default_factory=list)  # in self-play, their numbers
    outcomes: list[int] = field(default_factory=list)  # in self-play: 1, 0 or -1 for a win, a draw or a loss

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [agent for part in parts for agent in part.agents],
            [total for part in parts for total in part.returns],
            [length for part in parts for length in part.lengths],
            {key: [cell for part in parts for cell in part.logs[key]] for key in parts[0].logs},
            [opponent for part in parts for opponent in part.opponents],
            [outcome for part in parts for outcome in part.outcomes],
        )


class EpisodeLog:
    def __init__(
        self, file: LogFile, log_keys: list[str], count: int = 0, recent_returns: Iterable[float] = ()
    ) -> None:
        self._file, self.count = file, count
        self.recent_returns: deque[float] = deque(recent_returns, maxlen=WINDOW)
        if not file.size:
            self._write([[*EPISODE_COLUMNS, *map(_as_cell, log_keys)]])

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.recent_returns) if self.recent_returns else None

    def add(self, episodes: Episodes, steps: int, seconds: float) -> None:
        self.count += len(episodes.returns)
        self.recent_returns.extend(episodes.returns)
        logs = (map(_as_cell, column) for column in episodes.logs.values())
        when = steps, f"{seconds:.3f}"
        self._write(when + row for row in zip(episodes.agents, episodes.returns, episodes.lengths, *logs, strict=True))

    def _write(self, rows: Iterable[Iterable[object]]) -> None:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        self._file.append(text.getvalue())


def cut_episodes(path: Path, steps: int) -> None:
    """Keep the header, and the whole rows up to that many steps."""
    with path.open("a+b") as file:
        file.seek(size := 0)
        row = b""
        for line in file:
            row += line
            if row.count(b'"') % 2:  # the line ends inside a cell
                continue
            first_cell = row.partition(b",")[0].strip(b'"')
            if not row.endswith(b"\n") or (size and not (first_cell.isdigit() and int(first_cell) <= steps)):
                break
            size, row = size + len(row), b""
        file.truncate(size)


def _as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not text.startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
