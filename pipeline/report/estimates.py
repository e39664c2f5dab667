"""Estimates with bootstrap intervals, after Agarwal et al. (2021), https://arxiv.org/abs/2108.13264.

The bootstrap is stratified: each task's runs are drawn again with replacement, and the tasks stay as they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
_RESAMPLES = 50_000
_BATCH = 5000  # resamples that are sorted at once, which bounds the memory
_RESAMPLES_OF_A_CURVE = 2000
_SEED = 0  # the same runs always give the same intervals


class Estimate(NamedTuple):
    """A statistic and its percentile interval. The ends are NaN if a task has only one run, which shows no spread."""

    value: float
    low: float
    high: float


class CurveEstimate(NamedTuple):
    """A curve with an interval at each point. Every field is [points]."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def as_steps(self) -> "CurveEstimate":
        """Return the corners of the curve on which each value holds until the next point."""
        return CurveEstimate(self.x.repeat(2)[1:], *(field.repeat(2)[:-1] for field in self[1:]))


def mean_score(scores: np.ndarray) -> Estimate:
    """Return the mean of one task's scores, [runs]."""
    (value,), (low,), (high,) = _mean_over_tasks([np.sort(scores)[:, None]], _RESAMPLES)
    return Estimate(float(value), float(low), float(high))


def mean_curve(x: np.ndarray, values: np.ndarray) -> CurveEstimate:
    """Return the mean of the runs' values, [runs, points]. It has an interval only where no run's value is NaN."""
    _, low, high = _mean_over_tasks([np.nan_to_num(values)], _RESAMPLES_OF_A_CURVE)
    partial = np.isnan(values).any(axis=0)
    low[partial] = high[partial] = np.nan
    return CurveEstimate(x, np.nanmean(values, axis=0), low, high)


def performance_profile(tasks: Sequence[np.ndarray], thresholds: np.ndarray) -> CurveEstimate:
    """Return the share of the runs that score above each threshold, given each task's scores, [runs]."""
    above = [(np.sort(scores)[:, None] > thresholds).astype(float) for scores in tasks]
    return CurveEstimate(thresholds, *_mean_over_tasks(above, _RESAMPLES_OF_A_CURVE))


def interquartile_mean(tasks: Sequence[np.ndarray]) -> Estimate:
    """Return the mean of the middle half of all scores, given each task's, [runs]. Every task has the same weight."""
    weights = np.concatenate([np.full(len(scores), 1 / len(scores) / len(tasks)) for scores in tasks])
    value = float(_trimmed_mean(np.concatenate(tasks)[None], weights)[0])
    if min(map(len, tasks)) < 2:
        return Estimate(value, np.nan, np.nan)
    random = np.random.default_rng(_SEED)
    means = []
    for _ in range(_RESAMPLES // _BATCH):
        resampled = np.hstack([random.choice(np.sort(scores), (_BATCH, len(scores))) for scores in tasks])
        means.append(_trimmed_mean(resampled, weights))
    low, high = _interval(np.concatenate(means))
    return Estimate(value, float(low), float(high))


def _trimmed_mean(
    scores: np.ndarray,  # [resamples, runs]
    weights: np.ndarray,  # [runs], which sum to 1
) -> np.ndarray:
    """Return each row's mean without its lowest and highest quarters, which are rounded down to whole runs."""
    cut = (len(weights) // 4) / len(weights)
    order = scores.argsort(axis=1)
    edges = np.clip(weights[order].cumsum(axis=1), cut, 1 - cut)
    # Rounding would leave a trace of weight on a trimmed score, and that score may be huge.
    kept = np.diff(edges, prepend=cut, axis=1).round(14)
    return np.average(np.take_along_axis(scores, order, axis=1), weights=kept, axis=1)


def _mean_over_tasks(tasks: Sequence[np.ndarray], resamples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean of the tasks' means and the ends of its interval, each [points], given [runs, points] each."""
    value = np.mean([values.mean(axis=0) for values in tasks], axis=0)
    if min(map(len, tasks)) < 2:
        return value, np.full_like(value, np.nan), np.full_like(value, np.nan)
    random = np.random.default_rng(_SEED)
    total = np.zeros((resamples, len(value)))
    for values in tasks:
        runs = len(values)
        times_drawn = random.multinomial(runs, np.full(runs, 1 / runs), resamples)  # [resamples, runs]
        total += times_drawn @ values / runs
    low, high = _interval(total / len(tasks))
    return value, low, high


def _interval(resampled: np.ndarray) -> np.ndarray:
    return np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
