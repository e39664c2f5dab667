"""episodes.csv, and the running mean of the returns in it."""

import re
import statistics
from collections import deque
from collections.abc import Iterable

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.data.episodes import Episodes
from pipeline.runs.log_file import LogFile

WINDOW = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


class EpisodeLog:
    """Writes episodes.csv, and keeps the latest returns."""

    def __init__(
        self, file: LogFile, log_keys: list[str], count: int = 0, recent_returns: Iterable[float] = ()
    ) -> None:
        self._file = file
        self.count = count
        self.recent_returns: deque[float] = deque(recent_returns, maxlen=WINDOW)
        if not file.size:
            file.append(header_of(log_keys))

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.recent_returns) if self.recent_returns else None

    def add(self, episodes: Episodes, steps: int, seconds: float) -> None:
        self.count += len(episodes.returns)
        self.recent_returns.extend(episodes.returns)
        logs = (map(_as_cell, column) for column in episodes.logs.values())
        rows = zip(episodes.agents, episodes.returns, episodes.lengths, *logs, strict=True)
        when = f"{steps},{seconds:.3f},"
        self._file.append("".join(f"{when}{','.join(map(str, row))}\n" for row in rows))


def header_of(log_keys: list[str]) -> str:
    return ",".join([*EPISODE_COLUMNS, *map(_as_cell, log_keys)]) + "\n"


def _as_cell(text: str) -> str:
    """Return text as one cell. The `csv` module would leave a carriage return unquoted, where lines end in \\n."""
    text = _without_formula(text)
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _without_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not text.startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
