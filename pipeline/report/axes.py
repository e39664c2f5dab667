"""Choosing the kind of axis for a setting's values."""

import math
from collections.abc import Sequence

_LOG_AXIS_RATIO = 20  # an axis is logarithmic if its largest value is this many times its smallest


def as_numbers(texts: Sequence[str]) -> list[float] | None:
    """Return the texts as numbers, or None if one of them is not a finite number."""
    try:
        numbers = list(map(float, texts))
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers)) else None


def is_logarithmic(numbers: Sequence[float]) -> bool:
    return 0 < min(numbers) * _LOG_AXIS_RATIO <= max(numbers)
