"""Sending the learner's weights to the predictors."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pipeline.errors import TrainingError
from pipeline.models.finite import all_finite
from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsAddress, WeightsMailbox, create_mailboxes

if TYPE_CHECKING:
    from pipeline.accel.flat import FlatWeights
    from pipeline.algorithms.interface import Progress


class Publisher(Protocol):
    """The learner's end of the way that one policy's weights take to the predictors."""

    def connect(self, predictor: int) -> Any:
        """Return the address at which a new predictor of that number finds the weights."""

    def disconnect(self, predictor: int) -> None:
        """Stop serving a predictor that has been retired."""

    def publish(self) -> None:
        """Send the weights to whoever should have them by now. It is cheap when there is nobody."""


def finite_weights(weights: FlatWeights, updates: int) -> dict[str, np.ndarray]:
    """Return the weights as arrays, or raise if they are not finite."""
    arrays = weights.to_arrays()
    if not all_finite(arrays):
        raise TrainingError(f"The weights are not finite after update {updates}. Lower algo.lr.")
    return arrays


class _Subscriber:
    def __init__(self, address: WeightsAddress) -> None:
        self.address = address
        self.mailbox = WeightsMailbox(address)
        self.version = -1  # of the last weights that it was given


class MailboxPublisher(Publisher):
    """Offers the newest weights to each predictor, in a mailbox of that predictor's own."""

    def __init__(self, arena: Arena, weights: FlatWeights, progress: Progress, least_seconds: float = 0.0) -> None:
        """`least_seconds` is the shortest time between two offers of newer weights."""
        self._least_seconds = least_seconds
        self._offered_at = -math.inf
        self._arena = arena
        self._weights = weights
        self._progress = progress
        self._subscribers: dict[int, _Subscriber] = {}

    def connect(self, predictor: int) -> WeightsAddress:
        self.disconnect(predictor)  # its predecessor may hold the old mailbox's token, or have died with it
        (address,) = create_mailboxes(self._arena, self._weights.to_arrays(), 1)
        self._subscribers[predictor] = _Subscriber(address)
        self.publish()
        return address

    def disconnect(self, predictor: int) -> None:
        if predictor in self._subscribers:
            self._arena.release(self._subscribers.pop(predictor).address.block)

    def publish_again(self) -> None:
        """Publish weights that may have changed without an update."""
        for subscriber in self._subscribers.values():
            subscriber.version = -1
        self.publish()

    def publish(self) -> None:
        """Offer the weights to each predictor that is behind. One that is reading just now gets them next time."""
        version = self._progress.updates
        behind = [subscriber for subscriber in self._subscribers.values() if subscriber.version < version]
        if not behind:
            return
        have_weights = all(subscriber.version >= 0 for subscriber in behind)
        if have_weights and time.monotonic() - self._offered_at < self._least_seconds:
            return
        self._offered_at = time.monotonic()
        arrays = finite_weights(self._weights, version)
        for subscriber in behind:
            if subscriber.mailbox.offer(arrays, version):
                subscriber.version = version
