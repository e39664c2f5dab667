"""The arithmetic of curves: thinning one run's, and combining those of several seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Runs with one budget end a batch or a moment apart. Within this share of the axis, they count as equally long.
_TOLERANCE = 0.01


class Curve(NamedTuple):
    """One metric of one run, against steps or seconds."""

    x: np.ndarray  # [points], rising
    y: np.ndarray  # [points]


class Band(NamedTuple):
    """The mean and the range of several runs' curves. Every field is [points]."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: np.ndarray  # how many runs have data at each point


def thinned(x: np.ndarray, y: np.ndarray, points: int, window: int = 1) -> Curve:
    """Return a curve of at most `points` points, leaving out the values that are not finite.

    Each point is the mean of the values since the point before it, or of the last `window` values if those are more.
    So every value counts, however few the points.
    """
    finite = np.isfinite(x) & np.isfinite(y)
    x = x[finite]
    y = y[finite]
    marks = np.unique(x)
    if len(marks) > points:
        marks = np.linspace(x[0], x[-1], points)
    ends = np.unique(np.searchsorted(x, marks, side="right"))
    starts = np.minimum(np.r_[0, ends][:-1], np.maximum(ends - window, 0))
    # A cumulative sum would be faster, but one huge value would cost all later points their precision.
    return Curve(x[ends - 1], np.array([y[start:end].mean() for start, end in zip(starts, ends, strict=True)]))


def held_until(curve: Curve, end: float) -> Curve:
    """Return the curve with its last value held until `end`, as a mean of episodes is while no episode ends."""
    if len(curve.x) == 0 or end <= curve.x[-1]:
        return curve
    return Curve(np.r_[curve.x, end], np.r_[curve.y, curve.y[-1]])


def aligned(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Return common points, [points], and the curves' values there, [runs, points], with NaN where one has no data."""
    longest = max(curves, key=lambda curve: curve.x[-1])
    earliest = min(curves, key=lambda curve: curve.x[0])
    tolerance = _TOLERANCE * longest.x[-1]
    x = np.r_[earliest.x[earliest.x < longest.x[0] - tolerance], longest.x]
    values = np.array([np.interp(x, curve.x, curve.y) for curve in curves])  # [runs, points]
    has_data = np.array([(curve.x[0] - tolerance <= x) & (x <= curve.x[-1] + tolerance) for curve in curves])
    values[~has_data] = np.nan
    return x, values


def band_of(curves: Sequence[Curve]) -> Band:
    """Return the band of these curves. Each has the same weight, and counts only where it has data."""
    x, values = aligned(curves)
    return Band(
        x=x,
        mean=np.nanmean(values, axis=0),
        low=np.nanmin(values, axis=0),
        high=np.nanmax(values, axis=0),
        runs=np.isfinite(values).sum(axis=0),
    )
