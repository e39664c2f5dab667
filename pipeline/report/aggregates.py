"""Each method's scores across tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.report.estimates import CurveEstimate, Estimate, interquartile_mean, performance_profile
from pipeline.report.groups import Comparison
from pipeline.report.methods import Method
from pipeline.report.normalization import Scale

_MAX_THRESHOLDS = 300
_MARGIN = 0.04  # the share of the scores' range by which a profile goes past each end


@dataclass(frozen=True)
class Aggregate:
    """The scores of one role in all its tasks. The runs without roles form one aggregate too."""

    role: str
    tasks: list[Comparison]
    is_normalized: bool
    scores: dict[Method, list[np.ndarray]]  # each task's, [runs], of the methods that have a score in every task
    missing: dict[Method, list[str]]  # the tasks that each of the other methods lacks

    @property
    def unit(self) -> str:
        unit = "normalised score" if self.is_normalized else "return"
        return f"{unit} ({self.role})" if self.role else unit

    def runs(self, method: Method) -> int:
        return sum(map(len, self.scores[method]))

    @cached_property
    def interquartile_means(self) -> dict[Method, Estimate]:
        return {method: interquartile_mean(tasks) for method, tasks in self.scores.items()}

    @cached_property
    def profiles(self) -> dict[Method, CurveEstimate]:
        """The performance profiles of the methods with a colour. Each value holds until the next threshold."""
        shown = {method: tasks for method, tasks in self.scores.items() if method.has_colour}
        if not shown:
            return {}
        steps = np.unique(np.concatenate([scores for tasks in shown.values() for scores in tasks]))
        if len(steps) > _MAX_THRESHOLDS:
            steps = np.quantile(steps, np.linspace(0, 1, _MAX_THRESHOLDS))
        margin = _MARGIN * (np.ptp(steps) or abs(steps[0]) or 1)
        thresholds = np.r_[steps[0] - margin, steps, steps[-1] + margin]
        return {method: performance_profile(tasks, thresholds) for method, tasks in shown.items()}


def aggregates_of(comparisons: Sequence[Comparison], scales: Mapping[str, Scale]) -> list[Aggregate]:
    """Return one aggregate for each role, because one role's gain is often another's loss."""
    roles = sorted({comparison.role for comparison in comparisons})
    return [_aggregate(role, [each for each in comparisons if each.role == role], scales) for role in roles]


def _aggregate(role: str, tasks: list[Comparison], scales: Mapping[str, Scale]) -> Aggregate:
    found: dict[Method, dict[str, np.ndarray]] = {group.method: {} for task in tasks for group in task.groups}
    for comparison in tasks:
        scale = scales.get(comparison.task, Scale(0, 1))
        for group in comparison.groups:
            if group.scores:
                found[group.method][comparison.task] = scale.normalized(np.array(group.scores))
    scores = {}
    missing = {}
    for method, by_task in sorted(found.items()):
        if len(by_task) == len(tasks):
            scores[method] = list(by_task.values())
        else:
            missing[method] = [each.title for each in tasks if each.task not in by_task]
    return Aggregate(role, tasks, bool(scales), scores, missing)
