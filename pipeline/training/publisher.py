"""Sending the learner's weights to every predictor."""

import numpy as np

from pipeline.accel.flat import all_finite
from pipeline.algorithms.on_policy import Learner
from pipeline.errors import TrainingError
from pipeline.transport.weights import WeightsAddress, WeightsMailbox


def sound_weights(learner: Learner) -> dict[str, np.ndarray]:
    arrays = learner.weights.to_arrays()
    if not all_finite(arrays):
        raise TrainingError(f"The weights are not finite after update {learner.updates}. Lower algo.lr.")
    return arrays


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
        arrays = sound_weights(self._learner)
        for mailbox in behind:
            if mailbox.offer(arrays, version):
                self._delivered[mailbox] = version

    def start_again(self, predictor: int) -> None:
        """For the successor of one that has died."""
        mailbox = list(self._delivered)[predictor]
        mailbox.reset()
        self._delivered[mailbox] = -1
        self.publish()
