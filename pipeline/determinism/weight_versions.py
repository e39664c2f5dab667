"""The weights of the live generations, which all predictors read."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pipeline.accel.flat import FlatWeights
from pipeline.algorithms.interface import Progress
from pipeline.determinism.timetable import LIVE_GENERATIONS
from pipeline.modes.publisher import Publisher, finite_weights
from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Block
from pipeline.transport.weights import WeightsBuffer, create_buffers


class WeightVersions(Publisher):
    """One buffer per live generation. The timetable keeps the writer and the readers of each apart."""

    def __init__(self, arena: Arena, weights: FlatWeights, progress: Progress) -> None:
        self._weights = weights
        self._progress = progress
        self._blocks = create_buffers(arena, weights.to_arrays(), LIVE_GENERATIONS)
        self._buffers = [WeightsBuffer(block) for block in self._blocks]
        self._first_fingerprint = weights.fingerprint()
        self._write_all()

    def connect(self, predictor: int) -> list[Block]:
        return self._blocks

    def disconnect(self, predictor: int) -> None:
        """Do nothing, since no buffer belongs to one predictor."""

    def publish(self) -> None:
        """Do nothing, since `LockstepSource` calls `write` when the timetable says so."""

    def write(self, generation: int) -> None:
        """Give the learner's present weights to a generation."""
        updates = self._progress.updates
        self._buffers[generation % LIVE_GENERATIONS].write(finite_weights(self._weights, updates), updates)

    def replace_if_changed(self) -> None:
        """Give every live generation the learner's weights, if those have changed since this object was built."""
        if self._weights.fingerprint() != self._first_fingerprint:
            self._write_all()

    def to_tensors(self) -> dict[str, Tensor]:
        versions = torch.tensor([buffer.version for buffer in self._buffers])
        return {"weights/versions": versions, **self._views()}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for name, view in self._views().items():
            view.copy_(tensors[name])
        for buffer, version in zip(self._buffers, tensors["weights/versions"].tolist(), strict=True):
            buffer.write(buffer.arrays, version)

    def _write_all(self) -> None:
        for generation in range(LIVE_GENERATIONS):
            self.write(generation)

    def _views(self) -> dict[str, Tensor]:
        return {
            f"weights/{number}/{name}": view
            for number, buffer in enumerate(self._buffers)
            for name, view in self._weights.named(buffer.arrays).items()
        }
