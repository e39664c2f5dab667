"""The numbers in episodes' final infos, summed in an actor and sent on a few times a second."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

InfoTotals = dict[str, tuple[float, int]]  # a key -> its sum, and the episodes that had it

_INTERVAL_SECONDS = 0.2
_NUMBER = int | float | np.integer | np.floating | np.bool_


class InfoNumbers:
    def __init__(self) -> None:
        self._totals: InfoTotals = {}
        self._next_time = 0.0

    def add(self, info: Mapping[Any, Any], prefix: str = "info/") -> None:
        for key, value in info.items():
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, Mapping):
                self.add(value, f"{prefix}{key}/")
            elif isinstance(value, _NUMBER) and math.isfinite(value):
                total, count = self._totals.get(f"{prefix}{key}", (0.0, 0))
                self._totals[f"{prefix}{key}"] = total + float(value), count + 1

    def take(self) -> InfoTotals | None:
        if not self._totals or time.monotonic() < self._next_time:
            return None
        totals, self._totals, self._next_time = self._totals, {}, time.monotonic() + _INTERVAL_SECONDS
        return totals
