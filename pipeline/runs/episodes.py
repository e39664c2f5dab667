"""episodes.csv, and the running mean of the returns in it."""

import csv
import statistics
from collections import deque
from dataclasses import dataclass, field
from typing import TextIO

from pipeline.config.schema import EPISODE_COLUMNS

WINDOW = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Episodes:
    """Episodes that ended, oldest first."""

    agents: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    logs: dict[str, list[str]] = field(default_factory=dict)  # env.log_keys; "" where the info lacked one


class EpisodeLog:
    def __init__(self, file: TextIO, log_keys: list[str]) -> None:
        self._file, self._writer = file, csv.writer(file, lineterminator="\n")
        self._writer.writerow([*EPISODE_COLUMNS, *map(_as_cell, log_keys)])
        self.count = 0
        self.recent_returns: deque[float] = deque(maxlen=WINDOW)

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.recent_returns) if self.recent_returns else None

    def reached(self, target: float | None) -> bool:
        return target is not None and self.count >= WINDOW and statistics.fmean(self.recent_returns) >= target

    def add(self, episodes: Episodes, steps: int, seconds: float) -> None:
        self.count += len(episodes.returns)
        self.recent_returns.extend(episodes.returns)
        logs = (map(_as_cell, column) for column in episodes.logs.values())
        when = steps, f"{seconds:.3f}"
        rows = zip(episodes.agents, episodes.returns, episodes.lengths, *logs, strict=True)
        self._writer.writerows(when + row for row in rows)
        self._file.flush()


def _as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if not text.startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
