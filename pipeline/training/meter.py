"""The figures of each interval, for metrics.jsonl."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from pipeline.transport.gauges import BATCHES, BUSY_SECONDS, ROWS
from pipeline.workers.info_numbers import InfoTotals


class Meter:
    """A figure with nothing behind it in an interval is left out of the row."""

    def __init__(
        self, actor_gauges: list[np.ndarray], predictor_gauges: list[np.ndarray], steps: int, seconds: float
    ) -> None:
        self._gauges = {"actor": actor_gauges, "predictor": predictor_gauges}
        self._totals = {role: np.sum(gauges, axis=0) for role, gauges in self._gauges.items()}
        self._figures: defaultdict[str, list[float]] = defaultdict(list)
        self._infos: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._learner_seconds = 0.0
        self._steps, self.last_row_seconds = steps, seconds

    def add_update(self, figures: dict[str, float], seconds: float) -> None:
        self._learner_seconds += seconds
        for name, value in figures.items():
            self._figures[name].append(value)

    def add_info(self, totals: InfoTotals) -> None:
        for name, (total, count) in totals.items():
            self._infos[name] += total, count

    def close_interval(self, steps: int, seconds: float) -> dict[str, float]:
        row = {name: (max if name.endswith("_max") else fmean)(values) for name, values in self._figures.items()}
        row |= {name: float(total / count) for name, (total, count) in self._infos.items()}
        self._figures.clear()
        self._infos.clear()
        length = seconds - self.last_row_seconds
        row["steps_per_second"] = (steps - self._steps) / length
        for role, gauges in self._gauges.items():
            totals = np.sum(gauges, axis=0)
            gained = (totals - self._totals[role]).tolist()
            self._totals[role] = totals
            if gained[BATCHES]:
                row["prediction_batch"] = gained[ROWS] / gained[BATCHES]
            # A step is counted when it ends, so a long one can overfill its interval.
            row[f"{role}_busy"] = min(1.0, gained[BUSY_SECONDS] / length / len(gauges))
        row["learner_busy"] = min(1.0, self._learner_seconds / length)
        self._learner_seconds, self._steps, self.last_row_seconds = 0.0, steps, seconds
        return row
