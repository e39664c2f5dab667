"""The networks of self-play's opponents, in a predictor."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import ConfigError
from pipeline.predictor.network import Network
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.restore import restore_weights
from pipeline.selfplay.pool import weights_of

log = logging.getLogger(__name__)

_IDLE_SECONDS = 5.0  # after which an opponent's network may be given to another
_ALWAYS_KEPT = 16


class _Loaded(NamedTuple):
    network: Network
    used_at: float


class OpponentNetworks:
    """Loads each opponent's weights from the pool when it is first asked for."""

    def __init__(self, pool: Path, role: str | None, build: Callable[[], Network]) -> None:
        self._pool = pool
        self._role = role
        self._build = build
        self._loaded: dict[int, _Loaded] = {}  # the least recently used first
        self._unusable: set[int] = set()

    def find(self, number: int) -> Network | None:
        """Return an opponent's network, or None if its weights cannot be had."""
        if number in self._unusable:
            return None
        try:
            network = self._loaded.pop(number).network if number in self._loaded else self._load(number)
        except (ConfigError, KeyError, OSError) as error:
            log.warning(
                "Opponent %d cannot be loaded, so the learner plays in its place, in games that are not rated: %s",
                number,
                error,
            )
            self._unusable.add(number)
            return None
        self._loaded[number] = _Loaded(network, time.monotonic())
        return network

    def _load(self, number: int) -> Network:
        checkpoint = load_checkpoint(weights_of(self._pool, number))
        checkpoint = checkpoint.roles.get(str(self._role), checkpoint)
        network = self._take_idle() or self._build()
        restore_weights(network.model, checkpoint)  # in place, as graphs hold the addresses
        return network

    def _take_idle(self) -> Network | None:
        if len(self._loaded) < _ALWAYS_KEPT:
            return None
        oldest = next(iter(self._loaded))
        if time.monotonic() - self._loaded[oldest].used_at <= _IDLE_SECONDS:
            return None
        return self._loaded.pop(oldest).network
