"""What a deterministic run's checkpoint holds beside the learner: the live weights, and every agent's episode."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pipeline.actor.action_log import ResumePoint
from pipeline.algorithms.on_policy import Learner
from pipeline.determinism.timetable import LIVE_GENERATIONS
from pipeline.training.publisher import sound_weights
from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsBuffer, create_buffers


class WeightVersions:
    """The weights of the live generations, which all predictors read."""

    def __init__(self, arena: Arena, learner: Learner) -> None:
        self._learner = learner
        self.blocks = create_buffers(arena, learner.weights.to_arrays(), LIVE_GENERATIONS)
        self._buffers = [WeightsBuffer(block) for block in self.blocks]
        for shelf in range(LIVE_GENERATIONS):
            self.put(shelf)

    def put(self, shelf: int) -> None:
        self._buffers[shelf].write(sound_weights(self._learner), self._learner.updates)

    def to_tensors(self) -> dict[str, Tensor]:
        versions = torch.tensor([buffer.version for buffer in self._buffers])
        return {"weights/versions": versions, **self._views()}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for name, view in self._views().items():
            view.copy_(tensors[name])
        for buffer, version in zip(self._buffers, tensors["weights/versions"].tolist(), strict=True):
            buffer.write(buffer.arrays, version)

    def _views(self) -> dict[str, Tensor]:
        return {
            f"weights/{shelf}/{name}": view
            for shelf, buffer in enumerate(self._buffers)
            for name, view in self._learner.weights.named(buffer.arrays).items()
        }


def boundary_to_tensors(boundary: ResumePoint) -> dict[str, Tensor]:
    arrays = vars(boundary) | {
        "actions": np.concatenate(boundary.actions),
        "lengths": np.array([len(actions) for actions in boundary.actions]),
    }
    del arrays["carry"]
    arrays |= {f"carry/{name}": values for name, values in boundary.carry.items()}
    return {f"agents/{name}": torch.from_numpy(array) for name, array in arrays.items()}


def boundary_from_tensors(tensors: Mapping[str, Tensor]) -> ResumePoint:
    episodes, actions, lengths, state, checksums = (
        tensors[f"agents/{name}"].numpy() for name in ("episodes", "actions", "lengths", "state", "checksums")
    )
    prefix = "agents/carry/"
    carry = {name.removeprefix(prefix): each.numpy() for name, each in tensors.items() if name.startswith(prefix)}
    return ResumePoint(episodes, np.split(actions, lengths.cumsum()[:-1]), state, checksums, carry)
