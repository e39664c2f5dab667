"""The networks of self-play's opponents, in a predictor."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.predictor.forward_pass import ForwardPass
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.restore import restore_weights
from pipeline.selfplay.pool import weights_of

log = logging.getLogger(__name__)

_IDLE_SECONDS = 5.0  # after which an opponent's network may be given to another
_ALWAYS_KEPT = 16


class _Loaded(NamedTuple):
    model: ActorCritic
    forward: ForwardPass
    used_at: float


class Opponents:
    def __init__(self, pool: Path, build: Callable[[], tuple[ActorCritic, ForwardPass]]) -> None:
        self._pool, self._build = pool, build
        self._loaded: dict[int, _Loaded] = {}  # the least recently used first
        self._unusable: set[int] = set()

    def pass_of(self, number: int) -> ForwardPass | None:
        """None if its weights cannot be had."""
        if number in self._unusable:
            return None
        try:
            model, forward = self._loaded.pop(number)[:2] if number in self._loaded else self._load(number)
        except (ConfigError, KeyError, OSError) as error:
            log.warning("Opponent %d cannot be loaded, so the learner plays in its place: %s", number, error)
            self._unusable.add(number)
            return None
        self._loaded[number] = _Loaded(model, forward, time.monotonic())
        return forward

    def _load(self, number: int) -> tuple[ActorCritic, ForwardPass]:
        checkpoint = load_checkpoint(weights_of(self._pool, number))
        oldest = next(iter(self._loaded), 0)
        if len(self._loaded) >= _ALWAYS_KEPT and time.monotonic() - self._loaded[oldest].used_at > _IDLE_SECONDS:
            model, forward, _ = self._loaded.pop(oldest)
        else:
            model, forward = self._build()
        restore_weights(model, checkpoint)  # in place, as CUDA graphs hold the addresses
        return model, forward
