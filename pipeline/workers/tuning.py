"""The search for faster pool sizes: try one change at a time, and keep it only if it clearly pays."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, variance
from typing import NamedTuple

_LEAST_GAIN = 0.03  # whatever the noise seems to be, since a machine also drifts between two measurements
_STANDARD_ERRORS = 2.0
_BUSY = 0.5  # a stage that works for less of its time gains nothing from more hands


class Sizes(NamedTuple):
    actors: int
    predictors: int
    learner_threads: int

    def __str__(self) -> str:
        return " ".join(f"topology.{name}={count}" for name, count in self._asdict().items())


class Search:
    """Measure `current`, give the rates to `judge`, and repeat until it has `settled`."""

    def __init__(self, start: Sizes, usual: Sizes, is_possible: Callable[[Sizes], bool]) -> None:
        """`usual` is what this machine gets by default, and is tried first."""
        self.current = self.accepted = start
        self.settled = False
        self._usual, self._is_possible = usual, is_possible
        self._baseline: Sequence[float] = ()
        self._tried: set[Sizes] = set()
        self._left: set[Sizes] = set()

    def judge(self, rates: Sequence[float], busy: Mapping[str, float]) -> str:
        """`rates` are several samples of steps per second. `busy` is by the names of `Sizes`. Gives the decision."""
        measured = f"{self.current} gives {fmean(rates):,.0f} steps/s"
        if self.current != self.accepted:
            gain, base = fmean(rates) - fmean(self._baseline), fmean(self._baseline)
            error = math.sqrt(sum(variance(each) / len(each) for each in (rates, self._baseline)))
            noise = max(_LEAST_GAIN * base, _STANDARD_ERRORS * error)
            measured += f" ({gain / base:+.0%}, with noise of {noise / base:.0%})"
            if gain <= noise:
                # Measured again before the next trial, whose yardstick must be neither this one nor a stale figure.
                self.current = self.accepted
                return f"{measured}: rejected"
            measured += ": kept"
            if self.accepted not in self._left:  # one more chance, in case it was drift that beat it
                self._left.add(self.accepted)
                self._tried.discard(self.accepted)
            self.accepted = self.current
        self._baseline = rates
        untried = (each for each in self._candidates(busy) if each not in self._tried and each != self.accepted)
        self.current = next(filter(self._is_possible, untried), self.accepted)
        self._tried.add(self.current)
        self.settled = self.current == self.accepted
        return measured if self.settled else f"{measured}. Trying {self.current}"

    def _candidates(self, busy: Mapping[str, float]) -> Iterator[Sizes]:
        sizes = self.accepted._asdict()
        yield self._usual
        busiest_first = sorted(sizes, key=lambda name: -busy[name])
        for name in busiest_first:
            if busy[name] > _BUSY:
                yield Sizes(**sizes | {name: sizes[name] + max(1, sizes[name] // 2)})
        for name in reversed(busiest_first):
            if sizes[name] > 1:
                yield Sizes(**sizes | {name: sizes[name] - max(1, sizes[name] // 3)})
