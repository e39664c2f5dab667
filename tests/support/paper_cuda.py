"""CUDA's streams and graphs, acted out on a CPU, so that the code around them runs without a GPU.

A CPU's graph keeps to the recorded memory too, so a value that was baked in or a tensor that has moved shows. Nothing
here is asynchronous, so a missing wait does not.
"""

import math
from contextlib import nullcontext

import pytest
import torch

from pipeline.accel.cpu_graph import CpuGraph


class Stream:
    def __init__(self, device=None):
        self.device = device

    def wait_stream(self, other):
        pass


class Event:
    def __init__(self, blocking):
        pass

    def record(self, stream):
        pass

    def synchronize(self):
        pass


@pytest.fixture(params=["paper", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The device to give to code that is written for a GPU."""
    if request.param == "real":
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield torch.device("cuda", 0)
        return
    stand_ins = {
        "CUDAGraph": lambda: CpuGraph(math.inf),
        "Stream": Stream,
        "current_stream": Stream,
        "Event": Event,
        "stream": nullcontext,
    }
    for name, stand_in in (stand_ins | {"graph": lambda graph, stream, capture_error_mode="global": graph}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    yield torch.device("cpu")
