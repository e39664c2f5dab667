"""The values that a tuned setting may take. Each is written as in an override, and lies at a position from 0 to 1."""

import math
from dataclasses import dataclass

_DIGITS = 6  # enough for a discount of 0.9999, and still short in a log


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    is_log: bool = False
    is_whole: bool = False

    def __str__(self) -> str:
        interval = f"interval({','.join(self.extremes)})"
        return f"tag(log,{interval})" if self.is_log else interval

    @property
    def extremes(self) -> tuple[str, ...]:
        """The values that must be allowed for all to be."""
        return self._written(self.low), self._written(self.high)

    def at(self, position: float) -> str:
        start, end = self._ends()
        scaled = start + position * (end - start)
        value = math.exp(scaled) if self.is_log else scaled
        rounded = round(value) if self.is_whole else float(f"{value:.{_DIGITS}g}")
        return self._written(min(max(rounded, self.low), self.high))

    def position_of(self, value: str) -> float:
        start, end = self._ends()
        return (self._scaled(float(value)) - start) / (end - start)

    def _ends(self) -> tuple[float, float]:
        margin = 0.5 if self.is_whole else 0  # so that rounding gives the two ends a full share
        return self._scaled(self.low - margin), self._scaled(self.high + margin)

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.is_log else value

    def _written(self, value: float) -> str:
        return str(int(value) if self.is_whole else float(value))


@dataclass(frozen=True)
class Choice:
    """Some values, in the order in which they were given."""

    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"choice({','.join(self.values)})"

    @property
    def extremes(self) -> tuple[str, ...]:
        return self.values

    def at(self, position: float) -> str:
        return self.values[min(max(int(position * len(self.values)), 0), len(self.values) - 1)]

    def position_of(self, value: str) -> float:
        return (self.values.index(value) + 0.5) / len(self.values)


Range = Interval | Choice
