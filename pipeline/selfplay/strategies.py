"""Ways to pick an opponent from the pool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from random import Random
from typing import ClassVar

from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import import_callable
from pipeline.selfplay.players import Opponent


class BaseSampleStrategy(ABC):
    """A way to pick the next opponent. A subclass is built with no arguments."""

    random = Random()  # replaced by one that follows the run's seed

    @abstractmethod
    def sample_opponent(self, opponents: Sequence[Opponent]) -> Opponent:
        """Return one of `opponents`, which is never empty, and has the oldest first."""


class RandomOpponent(BaseSampleStrategy):
    """Picks uniformly."""

    def sample_opponent(self, opponents: Sequence[Opponent]) -> Opponent:
        return self.random.choice(opponents)


class LastOpponent(BaseSampleStrategy):
    """Picks the newest."""

    def sample_opponent(self, opponents: Sequence[Opponent]) -> Opponent:
        return opponents[-1]


class HardOpponent(BaseSampleStrategy):
    """Picks each opponent in proportion to how often the learner has lately lost to it."""

    floor = 0.02  # a beaten opponent is still played, in case the learner forgets how to beat it

    def sample_opponent(self, opponents: Sequence[Opponent]) -> Opponent:
        return self.random.choices(opponents, [each.learner_loss_rate + self.floor for each in opponents])[0]


class SampleStrategyFactory:
    """The registry of strategies, by name."""

    _classes: ClassVar[dict[str, Callable[[], BaseSampleStrategy]]] = {
        "RandomOpponent": RandomOpponent,
        "LastOpponent": LastOpponent,
        "HardOpponent": HardOpponent,
    }

    @staticmethod
    def register_sample_strategy(name: str, sample_strategy: Callable[[], BaseSampleStrategy]) -> None:
        """Add a name, or replace one."""
        if not callable(sample_strategy) or not hasattr(sample_strategy, "sample_opponent"):
            raise ConfigError(f"{name} is not a sample strategy. Give a subclass of BaseSampleStrategy.")
        SampleStrategyFactory._classes[name] = sample_strategy

    @staticmethod
    def get_sample_strategy(name: str) -> Callable[[], BaseSampleStrategy]:
        """Return a registered strategy's class. Nothing is imported, as the name may have come over HTTP."""
        known = SampleStrategyFactory._classes
        if name not in known:
            hint = did_you_mean(name, known) or f" Use one of: {', '.join(known)}."
            raise ConfigError(f"sample_strategy={name} is not known.{hint}")
        return known[name]


def configured_strategy(name: object) -> str:
    """Check and return a strategy's name from the configuration. An import path is imported and registered."""
    name = str(name)
    if name not in SampleStrategyFactory._classes and ("." in name or ":" in name):
        SampleStrategyFactory.register_sample_strategy(name, import_callable(name, "sample_strategy"))
    SampleStrategyFactory.get_sample_strategy(name)
    return name
