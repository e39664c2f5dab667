"""Sending the learner's weights to every predictor."""

from pipeline.errors import TrainingError
from pipeline.learning.learner import Learner
from pipeline.models.flat import are_sound
from pipeline.transport.weights import WeightsAddress, WeightsMailbox


class Publisher:
    def __init__(self, learner: Learner, addresses: list[WeightsAddress]) -> None:
        self._learner = learner
        self._delivered = {WeightsMailbox(address): -1 for address in addresses}

    def publish(self) -> None:
        """Does nothing for a predictor that is up to date, so call it freely: one that was busy gets a retry."""
        version = self._learner.updates
        behind = [mailbox for mailbox, delivered in self._delivered.items() if delivered < version]
        if not behind:
            return
        arrays = self._learner.weights.to_arrays()
        if not are_sound(arrays):
            raise TrainingError(f"The weights are not finite after update {version}. Lower algo.lr.")
        for mailbox in behind:
            if mailbox.offer(arrays, version):
                self._delivered[mailbox] = version
