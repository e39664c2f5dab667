"""The predictor's forward pass on a GPU: page-locked staging, asynchronous copies and CUDA graphs."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.accel.cuda import capture, refusing_read_backs, wait_for
from pipeline.accel.recording import Fallback, Graph
from pipeline.models.forward_pass import ForwardPass, first_rows
from pipeline.models.interface import Outputs, PolicyModel
from pipeline.transport.blocks import Arrays
from pipeline.transport.ring import RingLayout

Graphs = dict[int, tuple[Graph, Outputs]]  # by padded size

_POLL_SECONDS = 2e-4  # a small pass is over by then, and waking from a sleep would make its actors wait longer


def padded_sizes(smallest: int, capacity: int) -> list[int]:
    """Return sizes that double from one group to a full batch, so that less than half of any batch is padding."""
    sizes = [smallest]
    while sizes[-1] < capacity:
        sizes.append(min(2 * sizes[-1], capacity))
    return sizes


class CudaPass(ForwardPass):
    """The pass on `device`, which must be the current one. Without graphs, it launches each kernel itself."""

    def __init__(
        self,
        model: PolicyModel,
        layout: RingLayout,
        capacity: int,
        smallest: int,
        device: torch.device,
        use_graphs: bool = True,
        fallback: Fallback | None = None,
    ) -> None:
        super().__init__(model, layout, capacity, pinned=True)
        self._addresses = _addresses_of(model)  # where new weights will be loaded
        self._sizes = padded_sizes(smallest, capacity)
        self._on_device = {name: tensor.to(device) for name, tensor in self._staging.items()}
        self._results = {
            name: torch.zeros(tensor.shape).pin_memory() for name, tensor in self._predict(self._on_device).items()
        }
        self._outputs = {name: tensor.numpy() for name, tensor in self._results.items()}
        self.graphs: Graphs = {}
        if use_graphs:
            fallback = fallback or Fallback("predictor")
            self.graphs = fallback.attempt(self._record_and_check) or {}

    def run(self, size: int) -> Arrays:
        return self._run_with(self.graphs, size)

    def _run_with(self, graphs: Graphs, size: int) -> Arrays:
        # Padding rows hold earlier requests. No row affects another, so they do no harm.
        padded = self._sizes[bisect_left(self._sizes, size)]
        _copy(self._staging, self._on_device, size)
        if graphs:
            graph, outputs = graphs[padded]
            graph.replay()
        else:
            outputs = self._predict(first_rows(self._on_device, padded))
        _copy(outputs, self._results, size)
        wait_for(torch.cuda.current_stream(), _POLL_SECONDS)
        return self._outputs

    def _record_and_check(self) -> Graphs:
        # A capture that fails can leave CUDA's allocator and generator unusable, so the usual cause is ruled out first.
        with refusing_read_backs():
            self._predict(self._on_device)
        graphs: Graphs = {
            size: capture(partial(self._predict, first_rows(self._on_device, size))) for size in self._sizes
        }
        if _addresses_of(self._model) != self._addresses:
            raise RuntimeError("the model moves or replaces its weights, so a graph would not see new ones.")
        # The check is on other inputs than those captured, which shows up a value that was baked in.
        random = np.random.default_rng(0)
        for name in (*self._observation_fields, "state", "noise"):
            array = self.inputs[name]
            array[:] = random.uniform(0.01, 0.99 if array.dtype.kind == "f" else 127, array.shape)
        for size in self._sizes:
            replayed = self._run_with(graphs, size)
            for name, expected in self._predict(first_rows(self._on_device, size)).items():
                np.testing.assert_allclose(replayed[name][:size], expected.cpu().numpy(), 1e-2, 1e-3, err_msg=name)
        return graphs


def _addresses_of(model: PolicyModel) -> list[int]:
    return [tensor.data_ptr() for tensor in (*model.parameters(), *model.buffers())]


def _copy(sources: Mapping[str, Tensor], targets: Mapping[str, Tensor], size: int) -> None:
    for name, source in sources.items():
        targets[name][:size].copy_(source[:size], non_blocking=True)
