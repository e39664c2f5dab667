"""The metrics of each interval, for metrics.jsonl."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from pipeline.actor.episode_info import InfoTotals
from pipeline.runs.bottleneck import STAGES
from pipeline.training.launcher import WorkerLauncher
from pipeline.transport.gauges import BATCHES, BUSY_SECONDS, ROWS


class Meter:
    """Sums up what happens in an interval. A metric with nothing behind it in an interval is left out of the row."""

    def __init__(self, launcher: WorkerLauncher, steps: int, updates: int, seconds: float) -> None:
        self._launcher = launcher
        self._gauges = {role: launcher.totals(role) for role in ("actor", "predictor")}
        self.busy_shares = dict.fromkeys(STAGES, 1.0)  # in the last interval
        self._metrics: defaultdict[str, list[float]] = defaultdict(list)
        self._infos: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))  # a sum and a count
        self._open_interval(steps, updates, seconds)

    def add_update(self, metrics: dict[str, float], seconds: float) -> None:
        self._learner_seconds += seconds
        for name, value in metrics.items():
            self._metrics[name].append(value)

    def add_info(self, totals: InfoTotals) -> None:
        for name, (total, count) in totals.items():
            self._infos[name] += total, count

    def close_interval(self, steps: int, updates: int, seconds: float) -> dict[str, float]:
        """Return the interval's row, and begin the next interval."""
        row = {name: max(values) if name.endswith("_max") else fmean(values) for name, values in self._metrics.items()}
        row |= {name: float(total / count) for name, (total, count) in self._infos.items()}
        length = seconds - self._opened_at
        row["steps_per_second"] = (steps - self._steps) / length
        row["updates_per_second"] = (updates - self._updates) / length

        topology = self._launcher.topology
        actors = self._gained("actor")
        predictors = self._gained("predictor")
        row["predictions_per_second"] = predictors[ROWS] / length
        if predictors[BATCHES]:
            row["prediction_batch"] = predictors[ROWS] / predictors[BATCHES]
        # A step is counted when it ends, so a long one can overfill its interval.
        self.busy_shares["actor"] = min(1.0, actors[BUSY_SECONDS] / length / topology.actors)
        self.busy_shares["predictor"] = min(1.0, predictors[BUSY_SECONDS] / length / topology.predictors)
        self.busy_shares["learner"] = min(1.0, self._learner_seconds / length)
        row |= {f"{stage}_busy": share for stage, share in self.busy_shares.items()}
        row["actors"] = topology.actors
        row["predictors"] = topology.predictors
        row["learner_threads"] = topology.learner_threads
        self._open_interval(steps, updates, seconds)
        return row

    def _open_interval(self, steps: int, updates: int, seconds: float) -> None:
        self._steps = steps
        self._updates = updates
        self._opened_at = seconds
        self._learner_seconds = 0.0
        self._metrics.clear()
        self._infos.clear()

    def _gained(self, role: str) -> list[float]:
        """Return what the gauges of a role have gained since the last call."""
        before = self._gauges[role]
        self._gauges[role] = self._launcher.totals(role)
        return (self._gauges[role] - before).tolist()
