"""A run's clock and its logs: episodes.csv and metrics.jsonl."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pipeline.data.episodes import Episodes
from pipeline.data.source import Round
from pipeline.errors import ConfigError
from pipeline.runs.episodes import EpisodeLog
from pipeline.runs.log_file import LogFile
from pipeline.training.launcher import WorkerLauncher
from pipeline.training.meter import Meter
from pipeline.training.policies import Policies

_ROW_SECONDS = 1.0
_SHORTEST_ROW_SECONDS = 0.02
_FEWEST_ROWS = 30


class MetricsLog:
    """Counts over all policies, and writes a row of metrics every second. Its clock starts when it is built."""

    def __init__(
        self,
        *,
        file: LogFile,
        episodes: EpisodeLog,
        policies: Policies,
        launcher: WorkerLauncher,
        news: deque[Any],
        clock: Callable[[], float],
        earlier_seconds: float,
        total_steps: int | None,
        constants: Mapping[str, float],  # for every interval's row
        on_row: Callable[[dict[str, float]], None],
    ) -> None:
        self._file = file
        self._clock = clock
        self.episodes = episodes
        self._policies = policies
        self._news = news
        self._constants = constants
        self._on_row = on_row
        self._first_steps = self.steps
        self._reported_steps = self.steps
        self._row_steps = total_steps and total_steps / _FEWEST_ROWS
        self._first_seconds = earlier_seconds
        self._meter = Meter(launcher, self.steps, self.updates, earlier_seconds)
        self.busy_shares = self._meter.busy_shares  # by stage; the meter keeps it up to date
        self._recorded: dict[str, float] = {}
        self._update_seconds = earlier_seconds  # the clock at the latest update
        self._stopped_at: float | None = None
        self._started = self._clock()
        self._reported_at = time.monotonic()  # by the wall clock, so that a row follows a suspension at once

    @property
    def steps(self) -> int:
        return self._policies.steps

    @property
    def updates(self) -> int:
        return self._policies.updates

    @property
    def seconds(self) -> float:
        """The time in training, over all starts. It stands still once training has ended."""
        return self._first_seconds + (self._stopped_at or self._clock()) - self._started

    @property
    def steps_per_second(self) -> float:
        """The speed of this start."""
        return (self.steps - self._first_steps) / (self.seconds - self._first_seconds)

    def stop_clock(self) -> None:
        self._stopped_at = self._stopped_at or self._clock()

    def role_of(self, round_: Round) -> str | None:
        return self._policies[round_.policy].role

    def add_update(self, metrics: dict[str, float], started: float, episodes: Episodes, role: str | None) -> None:
        """Log an update of a role's policy. With several roles, the lead's also go under the plain names."""
        self._update_seconds = self.seconds
        prefixes = [f"roles/{role}/"] if self.episodes.roles else []
        if role == self._policies.lead.role:
            prefixes.append("")
        named = {prefix + name: value for prefix in prefixes for name, value in metrics.items()}
        self._meter.add_update(named, self._update_seconds - started)
        if episodes.lengths:
            lengths = sum(episodes.lengths), len(episodes.lengths)
            self._meter.add_info({f"{prefix}episode_length": lengths for prefix in prefixes})
        self.episodes.add(episodes, self.steps, self._update_seconds, role)

    def record(self, values: Mapping[str, float], now: bool) -> None:
        """Add a callback's metrics to the next row, or with `now` write them in a row of their own."""
        numbers = {str(name): _as_number(name, value) for name, value in values.items()}
        metrics = {name: number for name, number in numbers.items() if math.isfinite(number)}
        if now:  # the interval stays open, since the speed over a sliver of one would be noise
            self._write_row(metrics)
        else:
            self._recorded |= metrics

    def report_if_due(self) -> None:
        """Write a row every second, and in a run too short for a curve of those, at every share of its steps."""
        elapsed = time.monotonic() - self._reported_at
        is_share_done = self._row_steps and self.steps - self._reported_steps >= self._row_steps
        if elapsed >= _ROW_SECONDS or (is_share_done and elapsed >= _SHORTEST_ROW_SECONDS):
            self.report()

    def report(self) -> None:
        self._reported_at = time.monotonic()
        self._reported_steps = self.steps
        while self._news:
            self._meter.add_info(self._news.popleft())
        recorded = self._recorded
        self._recorded = {}
        self._write_row(
            {**self._meter.close_interval(self.steps, self.updates, self.seconds), **self._constants, **recorded}
        )

    def _write_row(self, metrics: dict[str, float]) -> None:
        totals = {
            "steps": self.steps,
            "seconds": self.seconds,
            "updates": self.updates,
            "update_seconds": self._update_seconds,
            "episodes": self.episodes.count,
        }
        mean_return = self.episodes.mean_return
        if mean_return is not None:
            totals["mean_return"] = mean_return
        for role, tally in self.episodes.roles.items():
            if tally.mean_return is not None:
                totals[f"roles/{role}/mean_return"] = tally.mean_return
        row = totals | {name: value for name, value in metrics.items() if name not in totals}
        self._file.append(json.dumps(row) + "\n")
        self._on_row(row)


def _as_number(name: str, value: Any) -> float:
    """Return a recorded value as a float. It may be an array or a tensor that holds one number."""
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):  # torch raises the last for several numbers
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(number, str | bytes):
            return float(number)
    shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
    raise ConfigError(
        f"The metric {name!r} is a {type(value).__name__}{shape}, and a metric is one number. "
        "Record its mean, or each number under a key of its own."
    )
