"""The predictor's forward pass on a CPU, with a graph for each size of batch that is small enough to gain from one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pipeline.accel.cpu_graph import CpuGraph, capture
from pipeline.models.actor_critic import ActorCritic
from pipeline.predictor.forward_pass import ForwardPass, head
from pipeline.transport.ring import RingShape

_MOST_GRAPHS = 48  # the common sizes come early
_MOST_BYTES = 2**20  # of each

Answers = dict[str, np.ndarray]


class CpuPass(ForwardPass):
    """Only for the built-in networks: a graph would freeze whatever a user's Python decides."""

    def __init__(self, model: ActorCritic, shape: RingShape, capacity: int) -> None:
        super().__init__(model, shape, capacity)
        self.graphs: dict[int, tuple[CpuGraph, Answers] | None] = {}

    def run(self, size: int) -> Answers:
        if size not in self.graphs and len(self.graphs) < _MOST_GRAPHS:
            self.graphs[size] = self._capture(size, partial(super().run, size))
        if not (found := self.graphs.get(size)):
            return super().run(size)
        found[0].replay()
        return found[1]

    def _capture(self, size: int, eager: Callable[[], Answers]) -> tuple[CpuGraph, Answers] | None:
        """On blank requests, and checked on the real ones, which shows up a value that was baked in."""
        requests = {name: values[:size].copy() for name, values in self.inputs.items()}
        try:
            for values in self.inputs.values():
                values[:size] = 0
            graph, outputs = capture(partial(self._predict, head(self._staging, size)), _MOST_BYTES)
        except RuntimeError:
            return None
        finally:
            for name, values in requests.items():
                self.inputs[name][:size] = values
        graph.replay()
        answers = {name: tensor.numpy() for name, tensor in outputs.items()}
        return (graph, answers) if all(np.array_equal(answers[name], each) for name, each in eager().items()) else None
