"""A run's clock and its logs: episodes.csv and metrics.jsonl."""

import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

from pipeline.runs.episodes import EpisodeLog, Episodes
from pipeline.runs.folder import RunFolder
from pipeline.runs.log_file import LogFile
from pipeline.training.assembly import Assembly
from pipeline.training.meter import Meter

_METRICS_SECONDS = 1.0


class MetricsLog:
    def __init__(self, parts: Assembly, folder: RunFolder, earlier: Mapping[str, Any], stack: ExitStack) -> None:
        """`earlier` is the progress of the checkpoint that the run goes on from, and is empty for a new run."""
        self._learner, self._news = parts.learner, parts.watch.crew.news
        self._metrics, episodes = (
            stack.enter_context(closing(LogFile(path))) for path in (folder.metrics, folder.episodes)
        )
        self.episodes = EpisodeLog(
            episodes, parts.config.env.log_keys, earlier.get("episodes", 0), earlier.get("recent_returns", ())
        )
        self._first_steps, self._first_seconds = parts.learner.steps, earlier.get("seconds", 0.0)
        self._meter = Meter(parts.staff, self._first_steps, self._first_seconds)
        self.busy_shares = self._meter.busy_shares  # by stage; kept up to date
        self.on_row: Callable[[dict[str, float]], None] = lambda _: None
        self._recorded: dict[str, float] = {}
        self._update_seconds = self._first_seconds  # the clock at the latest update
        self._stopped_at: float | None = None
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        """Over all starts. It stands still once training has ended, though evaluations may go on."""
        return self._first_seconds + (self._stopped_at or time.monotonic()) - self._started

    @property
    def steps_per_second(self) -> float:
        """Of this start."""
        return (self._learner.steps - self._first_steps) / (self.seconds - self._first_seconds)

    def stop_clock(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()

    def add_update(self, figures: dict[str, float], started: float, episodes: Episodes) -> None:
        self._update_seconds = self.seconds
        self._meter.add_update(figures, self._update_seconds - started)
        self.episodes.add(episodes, self._learner.steps, self._update_seconds)

    def record(self, values: Mapping[str, float], now: bool) -> None:
        figures = {name: float(value) for name, value in values.items() if math.isfinite(value)}
        if now:  # the interval stays open: the speed over a sliver of one would be noise
            self._write_row(figures)
        else:
            self._recorded |= figures

    def report_if_due(self) -> None:
        if self.seconds - self._meter.last_row_seconds >= _METRICS_SECONDS:
            self.report()

    def report(self) -> None:
        while self._news:
            self._meter.add_info(self._news.popleft())
        recorded, self._recorded = self._recorded, {}
        self._write_row(self._meter.close_interval(self._learner.steps, self.seconds) | recorded)

    def _write_row(self, figures: dict[str, float]) -> None:
        row = {
            "steps": self._learner.steps,
            "seconds": self.seconds,
            "updates": self._learner.updates,
            "update_seconds": self._update_seconds,
            "episodes": self.episodes.count,
        }
        if (mean_return := self.episodes.mean_return) is not None:
            row["mean_return"] = mean_return
        row = row | figures | row  # the totals come first, and cannot be replaced
        self._metrics.append(json.dumps(row) + "\n")
        self.on_row(row)
