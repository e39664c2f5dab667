"""The predictor's forward pass on a GPU: page-locked staging, asynchronous copies and CUDA graphs."""

import logging
from bisect import bisect_left
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.accel.cuda import capture, wait_for
from pipeline.models.actor_critic import ActorCritic
from pipeline.predictor.forward_pass import ForwardPass, head
from pipeline.transport.ring import RingShape

log = logging.getLogger(__name__)


def padded_sizes(smallest: int, capacity: int) -> list[int]:
    """Doubling from one group to a full batch, so that less than half of any batch is padding."""
    sizes = [smallest]
    while sizes[-1] < capacity:
        sizes.append(min(2 * sizes[-1], capacity))
    return sizes


class CudaPass(ForwardPass):
    """Falls back to eager launches, with a warning, if graphs cannot be captured or give other results."""

    def __init__(self, model: ActorCritic, shape: RingShape, capacity: int, smallest: int, device: torch.device):
        """`device` must be the current one."""
        super().__init__(model, shape, capacity, pinned=True)
        self._sizes = padded_sizes(smallest, capacity)
        self._on_device = {name: tensor.to(device) for name, tensor in self._staging.items()}
        self._results = {
            name: torch.zeros(tensor.shape).pin_memory() for name, tensor in self._predict(self._on_device).items()
        }
        self._outputs = {name: tensor.numpy() for name, tensor in self._results.items()}
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, dict[str, Tensor]]] = {}
        try:
            self.graphs = {size: capture(partial(self._predict, head(self._on_device, size))) for size in self._sizes}
            self._check_graphs()
        except (RuntimeError, AssertionError) as error:
            self.graphs = {}
            log.warning("The predictor runs without CUDA graphs, which is slower: %s", error)

    def run(self, size: int) -> dict[str, np.ndarray]:
        # Padding rows hold earlier requests. No row affects another, so they do no harm.
        padded = self._sizes[bisect_left(self._sizes, size)]
        _copy(self._staging, self._on_device, size)
        if self.graphs:
            graph, outputs = self.graphs[padded]
            graph.replay()
        else:
            outputs = self._predict(head(self._on_device, padded))
        _copy(outputs, self._results, size)
        wait_for(torch.cuda.current_stream())
        return self._outputs

    def _check_graphs(self) -> None:
        """On other inputs than those captured, which shows up a value that was baked in."""
        random = np.random.default_rng(0)
        for name in (*self._observation_names, "state", "noise"):
            array = self.inputs[name]
            array[:] = random.uniform(0.01, 0.99 if array.dtype.kind == "f" else 127, array.shape)
        for size in self._sizes:
            replayed = self.run(size)
            for name, eager in self._predict(head(self._on_device, size)).items():
                np.testing.assert_allclose(replayed[name][:size], eager.cpu().numpy(), 1e-2, 1e-3, err_msg=name)


def _copy(sources: Mapping[str, Tensor], targets: Mapping[str, Tensor], size: int) -> None:
    for name, source in sources.items():
        targets[name][:size].copy_(source[:size], non_blocking=True)
