"""Running parts of the learner's update as graphs: one launch on a GPU, and nothing but kernels on a CPU."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from pipeline.accel.exchanges import without_exchanges
from pipeline.accel.recording import Fallback, Graph, Recorder

Metrics = dict[str, Tensor]
Function = Callable[..., Metrics]  # of a batch and some numbers

_MOST_BYTES = 8 * 2**20  # of one graph on a CPU
_STEADY_CALLS = 64  # for which a change must last before it is recorded, as recording costs a dozen updates
_SMALL_METRIC = 0.05  # a mean of terms that cancel is near 0, and is allowed the error of a metric of this size
_MODULE_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


class Tensors(Protocol):
    """A batch, or a sample from replay."""

    @property
    def valid(self) -> Tensor: ...

    def map(self, change: Callable[[Tensor], Tensor]) -> Self: ...

    def load(self, source: Self) -> None: ...


class _Recording(NamedTuple):
    graph: Graph
    batch: Tensors
    numbers: list[Tensor]
    metrics: Metrics

    def replay(self, batch: Tensors, *numbers: float) -> Metrics:
        self.batch.load(batch)
        for tensor, number in zip(self.numbers, numbers, strict=True):
            tensor.fill_(number)
        self.graph.replay()
        return self.metrics


class _Effects(NamedTuple):
    changes: list[Tensor]
    metrics: Metrics


class GraphedFunction:
    """`function(batch, *numbers)`, replayed from a graph. It is called as it is if no graph does the same."""

    def __init__(
        self,
        function: Function,
        changes: list[Tensor],
        recorder: Recorder,
        fallback: Fallback,
        most_bytes: int = _MOST_BYTES,
    ) -> None:
        """`changes` are the tensors that the function writes to."""
        self._function = function
        self._changes = changes
        self._recorder = recorder
        self._fallback = fallback
        self._most_bytes = most_bytes
        self._has_tried = False
        self.recording: _Recording | None = None

    def __call__(self, batch: Tensors, *numbers: float) -> Metrics:
        """Return the function's metrics, which last until the next call."""
        if not self._has_tried:
            self._has_tried = True
            with without_exchanges():
                self.recording = self._fallback.attempt(partial(self._record_and_check, batch, numbers))
        if self.recording and self.recording.batch.valid.shape == batch.valid.shape:
            return self.recording.replay(batch, *numbers)
        return self._function(batch, *numbers)

    def _record_and_check(self, batch: Tensors, numbers: tuple[float, ...]) -> _Recording:
        # It is recorded on zeros, so that the check on real data shows up a value that was baked in.
        blank = batch.map(torch.zeros_like)
        zeros = [torch.tensor(type(number)(0), device=batch.valid.device) for number in numbers]
        with self._undoing_changes():
            graph, metrics = self._recorder.capture(lambda: self._function(blank, *zeros), self._most_bytes)
        recording = _Recording(graph, blank, zeros, metrics)
        plain = self._effects(self._function, batch, numbers)
        self._effects(recording.replay, batch, numbers)  # anything that this leaves behind shows in the next
        replayed = self._effects(recording.replay, batch, numbers)
        tolerance = self._recorder.tolerance
        for expected, actual in zip(plain.changes, replayed.changes, strict=True):
            if not (actual - expected).norm() <= tolerance * expected.norm():
                raise RuntimeError("a replay gave other results.")
        for name, expected in plain.metrics.items():
            if not replayed.metrics[name].allclose(expected, tolerance, tolerance * _SMALL_METRIC, equal_nan=True):
                raise RuntimeError(f"a replay gave another {name}.")
        return recording

    def _effects(self, function: Function, batch: Tensors, numbers: tuple[float, ...]) -> _Effects:
        with self._undoing_changes():
            metrics = function(batch, *numbers)
            return _Effects(
                # A mask in a user's buffer may hold infinities, whose difference would be NaN.
                changes=[tensor.double().nan_to_num(torch.nan, posinf=0, neginf=0) for tensor in self._changes],
                metrics={name: tensor.to(torch.float64, copy=True) for name, tensor in metrics.items()},
            )

    @contextmanager
    def _undoing_changes(self) -> Iterator[None]:
        saved = [tensor.clone() for tensor in self._changes]
        try:
            yield
        finally:
            for tensor, before in zip(self._changes, saved, strict=True):
                tensor.copy_(before)


class UpdateGraphs:
    """The graphs of several functions of one model, which follow what callbacks do to that model and its settings."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        model: nn.Module,
        gradients: Tensor,
        recorder: Recorder,
        fallback: Fallback,
        settings: Callable[[], object],
        most_bytes: int = _MOST_BYTES,
    ) -> None:
        """`settings` returns a copy of the values that a graph would freeze."""
        self._functions = functions
        self._model = model
        self._gradients = gradients
        self._recorder = recorder
        self._settings = settings
        self._most_bytes = most_bytes
        self._fallback = fallback
        self._parameters = list(model.parameters())
        self._modules = list(model.modules())
        self._buffers = [
            (module._buffers, name) for module in self._modules for name, _ in module.named_buffers(recurse=False)
        ]
        self._hooks = [getattr(module, name) for module in self._modules for name in _MODULE_HOOKS]
        self._hooks += [getattr(nn.modules.module, f"_global{name}") for name in _MODULE_HOOKS]
        self._has_hooks()  # it reads private attributes, so it fails here if torch has renamed one
        self.graphed: dict[str, GraphedFunction] = {}
        self._recorded_under: object = None
        self._latest: object = None
        self._steady_calls = 0

    def get(self, name: str) -> Function:
        """Return the function's graph if that is up to date, and otherwise the function itself."""
        if self._has_hooks():
            self._fallback.pause("the model has a hook.")
            return self._functions[name]
        conditions = self._conditions()
        self._steady_calls = self._steady_calls + 1 if conditions == self._latest else 0
        self._latest = conditions
        if conditions != self._recorded_under:
            if self.graphed and self._steady_calls < _STEADY_CALLS:
                self._fallback.pause("a callback has changed the model or the loss. It records again if that lasts.")
                return self._functions[name]
            self._start_again(conditions)
        self._fallback.is_paused = False
        return self.graphed[name]

    def _conditions(self) -> object:
        """Return what a graph freezes. `to()` replaces buffers, and a graph would go on updating the old ones."""
        trainable = [parameter.requires_grad for parameter in self._parameters]
        addresses = [owner[name].data_ptr() for owner, name in self._buffers]  # type: ignore[union-attr]
        return self._settings(), trainable, addresses, [module.training for module in self._modules]

    def _has_hooks(self) -> bool:
        return any(self._hooks) or any(
            parameter._backward_hooks or parameter._post_accumulate_grad_hooks for parameter in self._parameters
        )

    def _start_again(self, conditions: object) -> None:
        changes = [*self._model.buffers(), self._gradients]
        self.graphed = {
            name: GraphedFunction(function, changes, self._recorder, self._fallback, self._most_bytes)
            for name, function in self._functions.items()
        }
        self._recorded_under = conditions
