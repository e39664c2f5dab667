"""CUDA's streams and graphs, acted out on a CPU, so that the code around them runs without a GPU.

A graph repeats the recorded operations on the recorded memory, as a real one does, so a value that was baked in or a
tensor that has moved shows. Nothing here is asynchronous, so a missing wait does not show.
"""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def _as_it_is(tensor):
    return tensor.as_strided(tensor.shape, tensor.stride())


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
            raise RuntimeError("operation not permitted when stream is capturing")
        result = operation(*args, **kwargs or {})
        if torch.Tag.inplace_view not in operation.tags:  # a change of shape launches nothing
            self._operations.append((operation, *tree_map_only(torch.Tensor, _as_it_is, (args, kwargs or {}, result))))
        return result

    @torch.inference_mode()
    def replay(self):
        for operation, args, kwargs, recorded in self._operations:
            for old, new in zip(tree_leaves(recorded), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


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
    stand_ins = {"CUDAGraph": Graph, "Stream": Stream, "current_stream": Stream, "Event": Event, "stream": nullcontext}
    for name, stand_in in (stand_ins | {"graph": lambda graph, stream, capture_error_mode="global": graph}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM looks at the gradient mode
    yield torch.device("cpu")
