"""What the predictor and the learner both need of CUDA: graphs, and reading results without spinning."""

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_WARM_UP_PASSES = 3  # cuBLAS and cuDNN set themselves up on first use, which a capture does not allow


def capture(work: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
    """Return a graph of `work` and its result, which each replay overwrites. `work` is run a few times first."""
    current = torch.cuda.current_stream()
    side = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    side.wait_stream(current)
    try:
        with torch.cuda.stream(side):  # which also undoes the change of stream that a failed capture leaves
            for _ in range(_WARM_UP_PASSES):
                work()
            # A callback's thread may be using the GPU too.
            with _without_garbage_collection(), torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                result = work()
    finally:
        current.wait_stream(side)  # a warm-up that has raised may still be running
    return graph, result


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Keep the collector from freeing a dropped graph, which would invalidate a capture that is under way."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def refusing_read_backs() -> Iterator[None]:
    """Have torch raise, in any thread, on an operation that makes the host wait for the GPU."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def wait_for(stream: torch.cuda.Stream) -> None:
    """Sleep until the stream is done. The usual ways of waiting spin on a core that an actor could use."""
    done = torch.cuda.Event(blocking=True)
    done.record(stream)
    done.synchronize()


def to_host(tensors: Mapping[str, Tensor], device: torch.device) -> Mapping[str, Tensor]:
    """Copy the tensors to the CPU, with one wait for all. Those of a CPU are returned as they are."""
    if device.type != "cuda":
        return tensors
    copies = {name: tensor.to("cpu", non_blocking=True) for name, tensor in tensors.items()}
    wait_for(torch.cuda.current_stream(device))
    return copies
