"""The benchmark's arithmetic, as pure functions."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# As a time, this sorts after every solved run, so a median can never drop it.
UNSOLVED = math.inf


class Progress(NamedTuple):
    """The number of steps that a trainer had trained on at one time."""

    seconds: float
    steps: int


class Episode(NamedTuple):
    seconds: float  # from the command's start to the episode's end
    score: float


class Spread(NamedTuple):
    """The median and the range of some values."""

    median: float
    low: float
    high: float


def rate(first: Progress, last: Progress) -> float:
    """Return the steps trained on per second between two times."""
    return (last.steps - first.steps) / (last.seconds - first.seconds)


def iteration_progress(update_times: Sequence[float], updates_per_iteration: int, batch_size: int) -> list[Progress]:
    """Return the progress at the end of each whole iteration.

    A trainer that collects a lot and then takes a burst of gradient steps would seem faster or slower than
    it is, if a window could begin or end inside a burst.
    """
    ends = range(updates_per_iteration, len(update_times) + 1, updates_per_iteration)
    return [Progress(update_times[updates - 1], updates * batch_size) for updates in ends]


def solve_time(episodes: Iterable[Episode], target: float, window: int) -> float:
    """Return the time when `window` episodes in a row first averaged `target`, or UNSOLVED."""
    latest: deque[float] = deque()
    total = 0.0
    for episode in episodes:
        latest.append(episode.score)
        total += episode.score
        if len(latest) > window:
            total -= latest.popleft()
        if len(latest) == window and total >= target * window:
            return episode.seconds
    return UNSOLVED


def spread(values: Sequence[float]) -> Spread:
    return Spread(statistics.median(values), min(values), max(values))


def paired_ratios(values: Sequence[float], references: Sequence[float]) -> list[float]:
    """Return the ratio within each round, which cancels the machine's drift between rounds."""
    return [value / reference for value, reference in zip(values, references, strict=True)]
