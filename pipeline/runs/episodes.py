"""episodes.csv, and the running mean of the returns in it."""

import re
import statistics
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.data.episodes import Episodes
from pipeline.runs.log_file import LogFile

WINDOW = 100
ROLE_COLUMN = "role"  # the last of episodes.csv, in a run with several roles
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


class Tally:
    """A count of episodes, and the latest returns."""

    def __init__(self, episodes: int = 0, recent_returns: Iterable[float] = ()) -> None:
        self.episodes = episodes
        self.recent_returns: deque[float] = deque(recent_returns, maxlen=WINDOW)

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.recent_returns) if self.recent_returns else None

    def stored(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "recent_returns": list(self.recent_returns)}

    def summary(self) -> dict[str, Any]:
        return {"mean_return": self.mean_return, "episodes": self.episodes}


class EpisodeLog:
    """Writes episodes.csv, and keeps the latest returns. With several roles, the run's returns are the lead's."""

    def __init__(
        self,
        file: LogFile,
        log_keys: list[str],
        earlier: Mapping[str, Any] | None = None,  # what `stored` gave
        roles: Sequence[str] = (),
        lead: str | None = None,
    ) -> None:
        earlier = earlier or {}
        self._file = file
        self.count = earlier.get("episodes", 0)
        self.roles = {role: Tally(**earlier.get("roles", {}).get(role, {})) for role in roles}
        self._lead = self.roles[str(lead)] if roles else Tally(self.count, earlier.get("recent_returns", ()))
        self.recent_returns = self._lead.recent_returns
        if not file.size:
            file.append(header_of(log_keys, has_roles=bool(roles)))

    @property
    def mean_return(self) -> float | None:
        return self._lead.mean_return

    def stored(self) -> dict[str, Any]:
        """Return the fields for a checkpoint's progress."""
        fields = {"episodes": self.count, "recent_returns": list(self.recent_returns)}
        return fields | {"roles": {role: each.stored() for role, each in self.roles.items()}} if self.roles else fields

    def add(self, episodes: Episodes, steps: int, seconds: float, role: str | None = None) -> None:
        tally = self.roles[str(role)] if self.roles else self._lead
        self.count += len(episodes.returns)
        tally.episodes += len(episodes.returns)
        tally.recent_returns.extend(episodes.returns)
        logs = (map(_as_cell, column) for column in episodes.logs.values())
        rows = zip(episodes.agents, episodes.returns, episodes.lengths, *logs, strict=True)
        when = f"{steps},{seconds:.3f},"
        end = f",{_as_cell(str(role))}\n" if self.roles else "\n"
        self._file.append("".join(f"{when}{','.join(map(str, row))}{end}" for row in rows))


def header_of(log_keys: list[str], has_roles: bool = False) -> str:
    return ",".join([*EPISODE_COLUMNS, *map(_as_cell, log_keys), *([ROLE_COLUMN] if has_roles else [])]) + "\n"


def _as_cell(text: str) -> str:
    """Return text as one cell. The `csv` module would leave a carriage return unquoted, where lines end in \\n."""
    text = without_formula(text)
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def without_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not text.lstrip(" ").startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return f"'{text}"
    return text
