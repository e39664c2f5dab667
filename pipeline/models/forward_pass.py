"""Running a model on requests from the rings: from staging arrays to the values for the slots."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pipeline.models.interface import Outputs, PolicyModel
from pipeline.models.layout import DETAIL, observation_fields
from pipeline.transport.blocks import Arrays
from pipeline.transport.ring import TABLE_ENTRY, RingLayout, Section


class ForwardPass:
    """The plain pass. Write requests into the first rows of `inputs`, then call `run` with their number."""

    def __init__(self, model: PolicyModel, layout: RingLayout, capacity: int, pinned: bool = False) -> None:
        self._model = model
        self._observation_fields = observation_fields(layout.inputs)
        self._wants_details = any(name.startswith(DETAIL) for name in layout.outputs)
        self._needs_agents = type(model).agent_noise is not PolicyModel.agent_noise
        fields = {**layout.inputs, "state": ((layout.state_size,), np.dtype(np.float32))}
        if self._needs_agents:
            fields["agent"] = (), np.dtype(np.float32)
        self._staging = {
            name: staging_tensor((capacity, *size), dtype, pinned) for name, (size, dtype) in fields.items()
        }
        self.inputs = {name: tensor.numpy() for name, tensor in self._staging.items()}
        # Rows that only pad a batch must still be a sound request.
        self.inputs["mask"][:] = True
        self.inputs["noise"][:] = 0.5
        self._staged_fields = [name for name in layout.inputs if self.inputs[name].size and name != TABLE_ENTRY]
        self._first_rows: dict[int, dict[str, Tensor]] = {}  # views of `_staging`, by their size

    def stage(
        self, section: Section, rollout: int, row: int, columns: slice | np.ndarray, rows: slice | np.ndarray
    ) -> None:
        """Copy some columns of a request into some rows of `inputs`."""
        live = rollout % section.layout.rollouts, row, columns
        for name in self._staged_fields:
            self.inputs[name][rows] = section.readable[name][live]
        self.inputs["state"][rows] = section.state[columns]
        if self._needs_agents:
            self.inputs["agent"][rows] = section.column_agents[columns]

    def run(self, size: int) -> Arrays:
        """Return the values for the slots, by name, with `size` rows or more. They last until the next call."""
        if size not in self._first_rows:
            self._first_rows[size] = first_rows(self._staging, size)
        return {name: tensor.numpy() for name, tensor in self._predict(self._first_rows[size]).items()}

    @torch.no_grad()  # in inference mode, a CPU's graph would see whole layers and not their kernels
    def _predict(self, inputs: Mapping[str, Tensor]) -> Outputs:
        observations = [inputs[name] for name in self._observation_fields]
        mask = inputs["mask"] if inputs["mask"].shape[-1] else None
        noise = self._model.agent_noise(inputs["noise"], inputs["agent"]) if self._needs_agents else inputs["noise"]
        if not self._wants_details:
            return self._model.act(observations, inputs["state"], mask, noise)
        outputs, details = self._model.inspect(observations, inputs["state"], mask, noise)
        return outputs | {DETAIL + name: values for name, values in details.items()}


def staging_tensor(shape: tuple[int, ...], dtype: np.dtype, pinned: bool) -> Tensor:
    """Return zeros in torch's own memory: numpy's alignment varies, and can change the last bits of a product."""
    zeros = torch.from_numpy(np.zeros(shape, dtype))
    return zeros.pin_memory() if pinned else zeros.clone()


def first_rows(tensors: Mapping[str, Tensor], size: int) -> dict[str, Tensor]:
    return {name: tensor[:size] for name, tensor in tensors.items()}
