"""The search for faster pool sizes: try one change at a time, and keep it only if it clearly pays."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, variance
from typing import NamedTuple

_LEAST_GAIN = 0.03  # whatever the noise seems to be, since a machine also drifts between two measurements
_STANDARD_ERRORS = 2.0
_MOST_TURNS = 6  # measurements of the two sides of one trial, together
_BUSY = 0.5  # a stage that works for less of its time gains nothing from more workers


class PoolSizes(NamedTuple):
    """The sizes that the tuner may change."""

    actors: int
    predictors: int
    learner_threads: int

    def __str__(self) -> str:
        return " ".join(f"topology.{name}={count}" for name, count in self._asdict().items())


class Search:
    """The state of the search. The caller measures `current` and gives the rates to `judge`, until it has `settled`."""

    def __init__(self, start: PoolSizes, usual: PoolSizes, is_possible: Callable[[PoolSizes], bool]) -> None:
        """`usual` is what this machine gets by default, and is tried first."""
        self.current = start
        self.accepted = start
        self.settled = False
        self._usual = usual
        self._is_possible = is_possible
        self._trial: PoolSizes | None = None
        self._rates: dict[PoolSizes, list[float]] = {start: []}  # of the accepted sizes, and of those on trial
        self._turns = 0
        self._tried: set[PoolSizes] = set()
        self._left: set[PoolSizes] = set()

    def judge(self, rates: Sequence[float], busy: Mapping[str, float]) -> str:
        """Take samples of steps per second and each stage's busy share, and return the decision in words."""
        measured = f"{self.current} gives {fmean(rates):,.0f} steps/s"
        self._rates[self.current] += rates
        self._turns += 1
        trial = self._trial
        if trial:
            base = fmean(self._rates[self.accepted])
            gain = fmean(self._rates[trial]) - base
            error = math.sqrt(sum(variance(each) / len(each) for each in self._rates.values()))
            noise = max(_LEAST_GAIN * base, _STANDARD_ERRORS * error)
            measured += f". The trial gains {gain / base:+.0%}, with noise of {noise / base:.0%}"
            if gain > noise:
                self._keep(trial)
                measured += ": kept"
            elif gain + error > _LEAST_GAIN * base and self._turns < _MOST_TURNS:
                # In turns, so that a machine's drift falls on both.
                self.current = trial if self.current == self.accepted else self.accepted
                return f"{measured}: unclear, so both are measured more"
            else:
                measured += ": rejected"
            self._trial = None
            if self.current != self.accepted:
                # Measured again before the next trial, whose baseline must be neither this one nor a stale figure.
                self.current = self.accepted
                self._rates = {self.accepted: []}
                return measured
        untried = (each for each in self._candidates(busy) if each not in self._tried and each != self.accepted)
        trial = next(filter(self._is_possible, untried), None)
        if trial is None:
            self.settled = True
            return measured
        self._tried.add(trial)
        self.current = trial
        self._trial = trial
        self._rates = {self.accepted: list(rates), trial: []}
        self._turns = 1
        return f"{measured}. Trying {trial}"

    def _keep(self, trial: PoolSizes) -> None:
        if self.accepted not in self._left:  # one more chance, in case it was drift that beat it
            self._left.add(self.accepted)
            self._tried.discard(self.accepted)
        self.accepted = trial

    def _candidates(self, busy: Mapping[str, float]) -> Iterator[PoolSizes]:
        sizes = self.accepted._asdict()
        yield self._usual
        busiest_first = sorted(sizes, key=lambda name: -busy[name])
        for name in busiest_first:
            if busy[name] > _BUSY:
                yield PoolSizes(**sizes | {name: sizes[name] + max(1, sizes[name] // 2)})
        for name in reversed(busiest_first):
            if sizes[name] > 1:
                yield PoolSizes(**sizes | {name: sizes[name] - max(1, sizes[name] // 3)})
