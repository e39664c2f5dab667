"""Running a part of the learner's update as a graph: one launch on a GPU, and nothing but kernels on a CPU."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pipeline.accel import cpu_graph, cuda
from pipeline.data.batch import Batch

log = logging.getLogger(__name__)

Metrics = dict[str, Tensor]


class Recorder(NamedTuple):
    capture: Callable[[Callable[[], Metrics]], tuple[Any, Metrics]]
    tolerance: float  # of a replay, as a share of each tensor's norm
    log_level: int  # of having to do without


RECORDERS = {
    "cpu": Recorder(partial(cpu_graph.capture, most_bytes=8 * 2**20), 0.0, logging.DEBUG),
    "cuda": Recorder(cuda.capture, 0.02, logging.WARNING),  # bf16 and atomic sums differ between two launches
}
_MODULES_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_PARAMETERS_HOOKS = attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")


def watch_for_changes(model: nn.Module, *settings: object) -> Callable[[], bool]:
    """Gives a test that no callback has done what a graph would not follow: set, frozen or hooked something."""
    parameters, first = list(model.parameters()), [dict(vars(each)) for each in settings]
    hooks = [getattr(module, name) for module in model.modules() for name in _MODULES_HOOKS]
    hooks += [getattr(nn.modules.module, f"_global{name}") for name in _MODULES_HOOKS]
    return lambda: (
        not any(hooks)
        and all(each.requires_grad and not any(_PARAMETERS_HOOKS(each)) for each in parameters)
        and list(map(vars, settings)) == first
    )


class _Recording(NamedTuple):
    graph: Any
    batch: Batch
    numbers: list[Tensor]
    figures: Metrics

    def __call__(self, batch: Batch, *numbers: float) -> Metrics:
        self.batch.load(batch)
        for tensor, number in zip(self.numbers, numbers, strict=True):
            tensor.fill_(number)
        self.graph.replay()
        return self.figures


class Graphed:
    """`function(batch, *numbers)`, for batches of one shape. It is called as it is if no graph does the same."""

    def __init__(self, function: Callable[..., Metrics], changes: list[Tensor], recorder: Recorder) -> None:
        """`changes` are the tensors that it writes to."""
        self._function, self._changes, self._recorder = function, changes, recorder
        self.recording: _Recording | None = None
        self._has_tried = False

    def __call__(self, batch: Batch, *numbers: float) -> Metrics:
        """The figures last until the next call."""
        if not self._has_tried:
            self._has_tried = True
            try:
                self.recording = self._checked(self._record(batch, numbers), batch, numbers)
            except RuntimeError as error:
                log.log(self._recorder.log_level, "The learner runs without a graph, which is slower: %s", error)
        return (self.recording or self._function)(batch, *numbers)

    def _record(self, batch: Batch, numbers: tuple[float, ...]) -> _Recording:
        """On zeros, so that the check shows up a value that was baked in."""
        blank = batch.map(torch.zeros_like)
        zeros = [torch.tensor(type(number)(0), device=batch.valid.device) for number in numbers]
        with self._rehearsal():
            graph, figures = self._recorder.capture(lambda: self._function(blank, *zeros))
        return _Recording(graph, blank, zeros, figures)

    def _checked(self, recording: _Recording, batch: Batch, numbers: tuple[float, ...]) -> _Recording:
        effects = []
        for run in (self._function, recording):
            with self._rehearsal():
                run(batch, *numbers)
                effects.append([tensor.to(torch.float64, copy=True) for tensor in self._changes])
        for eager, replayed in zip(*effects, strict=True):
            if not (replayed - eager).norm() <= self._recorder.tolerance * eager.norm():
                raise RuntimeError("a replay gave other results.")
        return recording

    @contextmanager
    def _rehearsal(self) -> Iterator[None]:
        saved = [tensor.clone() for tensor in self._changes]
        try:
            yield
        finally:
            for tensor, before in zip(self._changes, saved, strict=True):
                tensor.copy_(before)
