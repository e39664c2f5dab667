"""The predictor's forward pass on a CPU, with a graph for each size of batch that is small enough to gain from one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from pipeline.accel.recording import RECORDERS, Fallback, Graph
from pipeline.models.forward_pass import ForwardPass, first_rows
from pipeline.models.interface import PolicyModel
from pipeline.transport.blocks import Arrays
from pipeline.transport.ring import RingLayout

_MOST_GRAPHS = 48  # the common sizes come early
_MOST_BYTES = 2**20  # of each graph


class CpuPass(ForwardPass):
    """The pass for a model that `is_recordable`."""

    def __init__(self, model: PolicyModel, layout: RingLayout, capacity: int, fallback: Fallback | None = None) -> None:
        super().__init__(model, layout, capacity)
        self._fallback = fallback or Fallback("predictor")
        self.graphs: dict[int, tuple[Graph, Arrays] | None] = {}  # by size, with the arrays that a replay fills

    def run(self, size: int) -> Arrays:
        if size not in self.graphs and len(self.graphs) < _MOST_GRAPHS:
            self.graphs[size] = self._fallback.attempt(partial(self._record_and_check, size))
        recorded = self.graphs.get(size)
        if recorded is None:
            return super().run(size)
        graph, outputs = recorded
        graph.replay()
        return outputs

    def _record_and_check(self, size: int) -> tuple[Graph, Arrays]:
        # It is recorded on zeros, so that the check on the real requests shows up a value that was baked in.
        with self._keeping_requests(size):
            for values in self.inputs.values():
                values[:size] = 0
            work = partial(self._predict, first_rows(self._staging, size))
            graph, tensors = RECORDERS["cpu"].capture(work, _MOST_BYTES)
        outputs = {name: tensor.numpy() for name, tensor in tensors.items()}
        with self._keeping_requests(size):
            graph.replay()
            replayed = _copies(outputs, size)
        with self._keeping_requests(size):
            plain = _copies(super().run(size), size)
        for name, expected in plain.items():
            if not np.array_equal(replayed[name], expected, equal_nan=True):
                raise RuntimeError(f"a replay gave another {name}.")
        return graph, outputs

    @contextmanager
    def _keeping_requests(self, size: int) -> Iterator[None]:
        """Put the requests back afterwards. A user's core may change its state in place."""
        requests = _copies(self.inputs, size)
        try:
            yield
        finally:
            for name, values in requests.items():
                self.inputs[name][:size] = values


def _copies(arrays: Arrays, size: int) -> Arrays:
    return {name: values[:size].copy() for name, values in arrays.items()}
