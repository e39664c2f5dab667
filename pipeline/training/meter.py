"""The figures of each interval, for metrics.jsonl."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from pipeline.actor.episode_info import InfoTotals
from pipeline.runs.bottleneck import STAGES
from pipeline.training.launcher import WorkerLauncher
from pipeline.transport.gauges import BATCHES, BUSY_SECONDS, ROWS


class Meter:
    """A figure with nothing behind it in an interval is left out of the row."""

    def __init__(self, staff: WorkerLauncher, steps: int, seconds: float) -> None:
        self._staff, self._updates = staff, 0
        self._totals = {role: staff.totals(role) for role in ("actor", "predictor")}
        self.busy_shares = dict.fromkeys(STAGES, 1.0)  # in the last interval
        self._figures: defaultdict[str, list[float]] = defaultdict(list)
        self._infos: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._learner_seconds = 0.0
        self._steps, self.last_row_seconds = steps, seconds

    def add_update(self, figures: dict[str, float], seconds: float) -> None:
        self._learner_seconds += seconds
        self._updates += 1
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
        row["updates_per_second"] = self._updates / length
        topology = self._staff.topology
        for role, count in (("actor", topology.actors), ("predictor", topology.predictors)):
            before, self._totals[role] = self._totals[role], self._staff.totals(role)
            gained = (self._totals[role] - before).tolist()
            if role == "predictor":
                row["predictions_per_second"] = gained[ROWS] / length
            if gained[BATCHES]:
                row["prediction_batch"] = gained[ROWS] / gained[BATCHES]
            # A step is counted when it ends, so a long one can overfill its interval.
            self.busy_shares[role] = min(1.0, gained[BUSY_SECONDS] / length / count)
        self.busy_shares["learner"] = min(1.0, self._learner_seconds / length)
        row |= {f"{stage}_busy": share for stage, share in self.busy_shares.items()}
        row |= {
            "actors": topology.actors,
            "predictors": topology.predictors,
            "learner_threads": topology.learner_threads,
        }
        self._learner_seconds, self._updates, self._steps, self.last_row_seconds = 0.0, 0, steps, seconds
        return row
