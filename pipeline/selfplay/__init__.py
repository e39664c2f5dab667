"""Self-play: the pool of opponents, their ratings, the strategies that pick them, and the HTTP interface."""

from pipeline.selfplay.players import Opponent
from pipeline.selfplay.strategies import BaseSampleStrategy, SampleStrategyFactory

__all__ = ["BaseSampleStrategy", "Opponent", "SampleStrategyFactory"]
