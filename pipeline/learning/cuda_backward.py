"""The learner's loss and gradients on a GPU, as one launch of a CUDA graph in place of hundreds."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from pipeline.learning.batch import Batch
from pipeline.models.cuda import capture

log = logging.getLogger(__name__)

# Given the batch, whether it is fresh, the entropy's coefficient and the weights' version. Gives the figures.
Backward = Callable[[Batch, bool, float | Tensor, int | Tensor], dict[str, Tensor]]

_TOLERANCE = 0.02  # of the gradient's norm; bf16 and atomic sums differ from one launch to the next


class CudaBackward:
    """Falls back to eager launches, with a warning, if a graph cannot be captured or gives other gradients."""

    def __init__(self, eager: Backward, model: nn.Module, gradients: Tensor) -> None:
        self._eager, self._buffers, self._gradients = eager, list(model.buffers()), gradients
        self._entropy_coef, self._version = gradients.new_zeros(()), gradients.new_zeros((), dtype=torch.int64)
        self._batch: Batch | None = None
        # A fresh batch also moves the return normaliser, so it has a graph of its own.
        self.graphs: dict[bool, tuple[torch.cuda.CUDAGraph, dict[str, Tensor]]] = {}
        self._has_failed = False

    def __call__(
        self, batch: Batch, fresh: bool, entropy_coef: float | Tensor, version: int | Tensor
    ) -> dict[str, Tensor]:
        """The figures last until the next call."""
        arguments = batch, fresh, entropy_coef, version
        if fresh not in self.graphs and not self._has_failed:
            try:
                self._capture(batch, fresh)
                self._check(lambda: self._replay(*arguments), lambda: self._eager(*arguments))
            except RuntimeError as error:
                self.graphs, self._has_failed = {}, True
                log.warning("The learner runs without CUDA graphs, which is slower: %s", error)
        return self._eager(*arguments) if self._has_failed else self._replay(*arguments)

    def _capture(self, like: Batch, fresh: bool) -> None:
        """On other inputs than it will be checked with, which shows up a value that was baked in."""
        self._batch = inputs = self._batch or like.map(torch.empty_like)
        for tensor in (*inputs.tensors(), self._entropy_coef, self._version):
            tensor.zero_()
        with self._rehearsal():
            self.graphs[fresh] = capture(lambda: self._eager(inputs, fresh, self._entropy_coef, self._version))

    def _replay(
        self, batch: Batch, fresh: bool, entropy_coef: float | Tensor, version: int | Tensor
    ) -> dict[str, Tensor]:
        assert self._batch
        self._batch.load(batch)
        self._entropy_coef.fill_(entropy_coef)
        self._version.fill_(version)
        graph, figures = self.graphs[fresh]
        graph.replay()
        return figures

    def _check(self, replayed: Callable[[], object], eager: Callable[[], object]) -> None:
        with self._rehearsal():
            eager()
            expected = self._gradients.clone()
        with self._rehearsal():
            replayed()
        if not (self._gradients - expected).norm() <= _TOLERANCE * expected.norm():
            raise RuntimeError("a graph's gradients are not those of the eager pass.")

    @contextmanager
    def _rehearsal(self) -> Iterator[None]:
        """Leaves the normalisers as they were."""
        saved = [buffer.clone() for buffer in self._buffers]
        try:
            yield
        finally:
            for buffer, before in zip(self._buffers, saved, strict=True):
                buffer.copy_(before)
