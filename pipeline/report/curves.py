"""The arithmetic of curves: thinning one run's, and joining those of several seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Runs with one budget end a batch or a moment apart. Within this share of the axis, they count as equally long.
_SLACK = 0.01


class Curve(NamedTuple):
    x: np.ndarray  # [points], rising
    y: np.ndarray  # [points]


class Band(NamedTuple):
    x: np.ndarray  # [points], like the rest
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    runs: np.ndarray  # how many reach each point


def thinned(x: np.ndarray, y: np.ndarray, points: int, window: int = 1) -> Curve:
    """Each point is the mean of the values since the point before it, or of the last `window` if those are more.

    So every value counts, however few the points. Those that are not finite are left out.
    """
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    marks = np.unique(x)
    if len(marks) > points:
        marks = np.linspace(x[0], x[-1], points)
    ends = np.unique(np.searchsorted(x, marks, side="right"))
    starts = np.minimum(np.r_[0, ends][:-1], np.maximum(ends - window, 0))
    # Not by a cumulative sum, in which one huge value would drown all the later ones.
    return Curve(x[ends - 1], np.array([y[start:end].mean() for start, end in zip(starts, ends, strict=True)]))


def held_until(curve: Curve, end: float) -> Curve:
    """A mean over the latest episodes stays as it is while no episode ends."""
    if not len(curve.x) or end <= curve.x[-1]:
        return curve
    return Curve(np.r_[curve.x, end], np.r_[curve.y, curve.y[-1]])


def band_of(curves: Sequence[Curve]) -> Band:
    """Each run weighs the same, and counts only where it has data."""
    longest, earliest = max(curves, key=lambda curve: curve.x[-1]), min(curves, key=lambda curve: curve.x[0])
    slack = _SLACK * longest.x[-1]
    x = np.r_[earliest.x[earliest.x < longest.x[0] - slack], longest.x]
    values = np.array([np.interp(x, *curve) for curve in curves])  # [runs, points]
    reaches = np.array([(curve.x[0] - slack <= x) & (x <= curve.x[-1] + slack) for curve in curves])
    values[~reaches] = np.nan
    return Band(x, np.nanmean(values, 0), np.nanmin(values, 0), np.nanmax(values, 0), reaches.sum(0))
