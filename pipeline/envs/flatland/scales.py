"""Distances and times as numbers from 0 to 1."""

_CELLS = 10.0  # the distance, or the number of steps, that reads as one half


def closeness(cells: float) -> float:
    """Map a distance to (0, 1]: 1 is here. Flatland writes "never" as infinity, which gives 0."""
    return _CELLS / (_CELLS + max(cells, 0))


def squashed(steps: float) -> float:
    """Map a count to [0, 1], rising from 0."""
    return 1.0 - closeness(steps)
