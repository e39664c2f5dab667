"""The predictor's forward pass, from staging arrays to the values for the slots."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pipeline.models.actor_critic import ActorCritic, Prediction
from pipeline.transport.ring import DETAIL, Ring, RingShape

_SLOTS = [f"slot_{field}" for field in Prediction._fields]


class ForwardPass:
    """Write requests into the first rows of `inputs`, then call `run` with their number."""

    def __init__(self, model: ActorCritic, shape: RingShape, capacity: int, pinned: bool = False) -> None:
        self._model, self._masked, self._detailed = model, shape.mask_size > 0, bool(shape.details)
        self._observation_names = shape.observation_names
        layout = {**shape.request_fields(), "state": ((shape.state_size,), np.dtype(np.float32))}
        # Cloned for torch's fixed alignment: numpy's varies, and can change the last bits of a product.
        self._staging = {
            name: torch.from_numpy(np.zeros((capacity, *size), dtype)).clone() for name, (size, dtype) in layout.items()
        }
        if pinned:
            self._staging = {name: tensor.pin_memory() for name, tensor in self._staging.items()}
        self.inputs = {name: tensor.numpy() for name, tensor in self._staging.items()}
        # Rows that only pad a batch must still be a sound request.
        self.inputs["mask"][:], self.inputs["noise"][:] = True, 0.5
        self._fields = [name for name in shape.request_fields() if self.inputs[name].size]
        self._heads: dict[int, dict[str, Tensor]] = {}

    def stage(self, ring: Ring, rollout: int, row: int, agents: slice | np.ndarray, rows: slice) -> None:
        """Copy the request of some of a ring's agents into some rows of `inputs`."""
        live = rollout % ring.shape.rollouts, row, agents
        for name in self._fields:
            self.inputs[name][rows] = ring.arrays[name][live]
        self.inputs["state"][rows] = ring.arrays["state"][agents]

    def run(self, size: int) -> dict[str, np.ndarray]:
        """By slot name, with `size` rows or more. They last until the next call."""
        if size not in self._heads:
            self._heads[size] = head(self._staging, size)
        return {name: tensor.numpy() for name, tensor in self._predict(self._heads[size]).items()}

    @torch.no_grad()  # in inference mode, a CPU's graph would see whole layers and not their kernels
    def _predict(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        observations = [inputs[name] for name in self._observation_names]
        mask = inputs["mask"] if self._masked else None
        arguments = observations, inputs["state"], mask, inputs["noise"]
        prediction, details = self._model.inspect(*arguments) if self._detailed else (self._model(*arguments), {})
        return dict(zip(_SLOTS, prediction, strict=True)) | {DETAIL + name: each for name, each in details.items()}


def head(tensors: Mapping[str, Tensor], size: int) -> dict[str, Tensor]:
    return {name: tensor[:size] for name, tensor in tensors.items()}
