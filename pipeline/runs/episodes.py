"""episodes.csv, and the running mean of the returns in it."""

import csv
import io
import statistics
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.data.episodes import Episodes
from pipeline.runs.log_file import LogFile

WINDOW = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class EpisodeLog:
    """Writes episodes.csv, and keeps the latest returns."""

    def __init__(
        self, file: LogFile, log_keys: list[str], count: int = 0, recent_returns: Iterable[float] = ()
    ) -> None:
        self._file = file
        self.count = count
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
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._file.append(text.getvalue())


def cut_episodes(path: Path, steps: int) -> None:
    """Keep the header, and the whole rows up to that many steps."""
    with path.open("a+b") as file:
        file.seek(0)
        size = 0
        row = b""
        for line in file:
            row += line
            if row.count(b'"') % 2:  # the line ends inside a cell
                continue
            first_cell = row.partition(b",")[0].strip(b'"')
            if not row.endswith(b"\n") or (size and not (first_cell.isdigit() and int(first_cell) <= steps)):
                break
            size += len(row)
            row = b""
        file.truncate(size)


def _as_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not text.startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
