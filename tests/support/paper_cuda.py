"""CUDA's streams and graphs, acted out on a CPU, so that the code around them runs without a GPU.

A CPU's graph keeps to the recorded memory too, so a value that was baked in or a tensor that has moved shows. Nothing
here is asynchronous, but the stand-ins report to a `RaceDetector`, which finds a missing wait while it is entered.
"""

import math
from contextlib import contextmanager
from functools import partial

import pytest
import torch

from pipeline.accel.cpu_graph import CpuGraph
from tests.support.races import RaceDetector


class Stream:
    def __init__(self, detector, device=None, number=None):
        self._detector = detector
        self.device = device
        self.number = detector.new_stream() if number is None else number

    def wait_stream(self, other):
        self._detector.stream_waits(self.number, self._detector.record_event(other.number))


class Event:
    def __init__(self, detector, blocking):
        self._detector = detector
        self._number = None

    def record(self, stream):
        self._number = self._detector.record_event(stream.number)

    def query(self):
        return True

    def synchronize(self):
        self._detector.host_waits(self._number)


class Graph(CpuGraph):
    """A graph that refuses uploads as CUDA's does, and whose replay is one launch."""

    def __init__(self, detector):
        super().__init__(math.inf)
        self._detector = detector
        self.accesses = None

    def replay(self):
        with self._detector.launching_as_one(self.accesses):
            super().replay()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.lift_fresh.default and args[0].ndim:
            raise RuntimeError("A tensor was uploaded during a capture.")
        return super().__torch_dispatch__(op, types, args, kwargs)


class PaperCuda:
    """The functions of `torch.cuda` that the project calls."""

    def __init__(self, detector):
        self._detector = detector
        self._sync_debug_mode = 0
        self.captures = 0  # that have begun

    def install(self, monkeypatch):
        for name, kind in {"CUDAGraph": Graph, "Stream": Stream, "Event": Event}.items():
            monkeypatch.setattr(torch.cuda, name, partial(kind, self._detector))
        for name in ("current_stream", "stream", "graph", "get_sync_debug_mode", "set_sync_debug_mode"):
            monkeypatch.setattr(torch.cuda, name, getattr(self, name))
        monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)

    def current_stream(self, device=None):
        return Stream(self._detector, device, self._detector.current)

    def stream(self, stream):
        return self._detector.on_stream(stream.number)

    @contextmanager
    def graph(self, graph, pool, stream, capture_error_mode="global"):
        self.captures += 1
        self._detector.synchronize()  # as torch.cuda.graph does
        with self._detector.capturing() as graph.accesses, graph:
            yield

    def get_sync_debug_mode(self):
        return self._sync_debug_mode

    def set_sync_debug_mode(self, mode):
        self._sync_debug_mode = mode
        self._detector.refuses_waits = mode in ("error", 2)


@pytest.fixture
def races(monkeypatch):
    """A race detector that watches the whole test, with the stand-ins in place. Its `cuda` is their `PaperCuda`."""
    detector = RaceDetector()
    detector.cuda = PaperCuda(detector)
    detector.cuda.install(monkeypatch)
    detector.watch_transfers(monkeypatch)
    with detector:
        yield detector


@pytest.fixture(params=["paper", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The device to give to code that is written for a GPU. Races are not looked for, since that is slow."""
    if request.param == "real":
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield torch.device("cuda", 0)
        return
    PaperCuda(RaceDetector()).install(monkeypatch)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    yield torch.device("cpu")
