"""What the predictor and the learner both need of CUDA: graphs, and reading results without spinning."""

import gc
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from pipeline.accel.exchanges import Graph, record_in_parts

T = TypeVar("T")

_WARM_UP_PASSES = 3  # cuBLAS and cuDNN set themselves up on first use, which a capture does not allow


def capture(work: Callable[[], T]) -> tuple[Graph, T]:
    """Return a graph of `work` and its result, which each replay overwrites. `work` is run a few times first."""
    current = torch.cuda.current_stream()
    side = torch.cuda.Stream()
    pool = torch.cuda.graph_pool_handle()  # one for all parts, since each uses tensors of the part before it
    side.wait_stream(current)
    try:
        with torch.cuda.stream(side):  # which also undoes the change of stream that a failed capture leaves
            for _ in range(_WARM_UP_PASSES):
                work()
            with _without_garbage_collection():
                return record_in_parts(work, partial(_capturing, side, pool))
    finally:
        current.wait_stream(side)  # a warm-up that has raised may still be running


@contextmanager
def _capturing(stream: torch.cuda.Stream, pool: Any) -> Iterator[Graph]:
    graph = torch.cuda.CUDAGraph()
    # A callback's thread may be using the GPU too.
    with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
        yield graph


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


def wait_for(stream: torch.cuda.Stream, poll_seconds: float = 0.0) -> None:
    """Sleep until the stream is done, after polling for a while. The usual ways of waiting spin throughout."""
    done = torch.cuda.Event(blocking=True)
    done.record(stream)
    deadline = time.perf_counter() + poll_seconds
    while time.perf_counter() < deadline and not done.query():
        pass
    done.synchronize()


def to_host(tensors: Mapping[str, Tensor], device: torch.device) -> Mapping[str, Tensor]:
    """Copy the tensors to the CPU, with one wait for all. Those of a CPU are returned as they are."""
    if device.type != "cuda":
        return tensors
    copies = {name: tensor.to("cpu", non_blocking=True) for name, tensor in tensors.items()}
    wait_for(torch.cuda.current_stream(device))
    return copies
