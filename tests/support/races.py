"""Finding missing waits without a GPU, by feeding a CPU's operations to the race detector of torch's CUDA sanitizer.

Every operator counts as a kernel on the current stream. The host is one more stream, which reads and writes through
numpy and `tolist`. Page-locked tensors and those of `from_numpy` are the host's memory, and all others the device's.
"""

import itertools
import traceback
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch.cuda._sanitizer import DEFAULT_STREAM_ID, FACTORY_FUNCTION_REGEX, EventHandler, zip_arguments
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HOST = -1


class Accesses(NamedTuple):
    """The addresses of the storages that a kernel reads and writes."""

    reads: set
    writes: set


class HostArray(np.ndarray):
    """A tensor's `numpy()`, which reports indexing as the host's access to that tensor."""

    report = None  # in a copy, which is no longer the tensor's memory

    def __getitem__(self, key):
        if self.report:
            self.report(is_write=False)
        return np.asarray(self)[key]

    def __setitem__(self, key, values):
        if self.report:
            self.report(is_write=True)
        np.asarray(self)[key] = values


class RaceDetector(TorchDispatchMode):
    """Collects in `found` each pair of accesses that no wait puts in order, while it is entered."""

    def __init__(self):
        super().__init__()
        self.found = []
        self.current = DEFAULT_STREAM_ID
        self.refuses_waits = False  # as under torch.cuda.set_sync_debug_mode("error")
        self.ignored_wait = None  # a file and a line, whose wait is treated as if it had been deleted
        self._handler = EventHandler()
        self._handler._handle_stream_creation(HOST)
        self._numbers = itertools.count(1)
        self._storages = {}  # kept, so that no address is used twice
        self._on_host = set()
        self._captured = None

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # skipping it imports it, which takes seconds

    def new_stream(self):
        stream = next(self._numbers)
        self._handler._handle_stream_creation(stream)
        return stream

    def record_event(self, stream):
        event = next(self._numbers)
        self._handler._handle_event_creation(event)
        self._handler._handle_event_record(event, stream)
        return event

    def stream_waits(self, stream, event):
        if not self._is_ignored():
            self._handler._handle_event_wait(event, stream)

    def host_waits(self, event):
        if event is not None and not self._is_ignored():
            self._handler._handle_event_synchronization(event)

    def synchronize(self):
        self._handler._handle_device_synchronization()

    @contextmanager
    def on_stream(self, stream):
        before = self.current
        self.current = stream
        try:
            yield
        finally:
            self.current = before

    @contextmanager
    def capturing(self):
        """Collect the accesses of the operators inside, which are not launched."""
        self._captured = Accesses(set(), set())
        try:
            yield self._captured
        finally:
            self._captured = None

    @contextmanager
    def launching_as_one(self, accesses):
        """Count the operators inside as one kernel with these accesses."""
        with self.capturing():
            yield
        self._launch(self.current, accesses, "a graph's replay")

    def watch_transfers(self, monkeypatch):
        """Replace the calls that cross between the host and a GPU, which do nothing on a CPU."""
        to = torch.Tensor.to
        numpy = torch.Tensor.numpy
        tolist = torch.Tensor.tolist
        from_numpy = torch.from_numpy

        def watched_to(tensor, *args, **kwargs):
            non_blocking = kwargs.get("non_blocking", False)
            is_on_host = self._addresses(tensor) <= self._on_host
            if args and isinstance(args[0], torch.device) and is_on_host:
                return torch.empty_like(tensor).copy_(tensor, non_blocking)
            if args == ("cpu",):
                return self._as_host(torch.empty_like(tensor)).copy_(tensor, non_blocking)
            return to(tensor, *args, **kwargs)

        def watched_numpy(tensor, **kwargs):
            array = numpy(tensor, **kwargs).view(HostArray)
            array.report = lambda is_write: self._host_access(tensor, is_write)
            return array

        def watched_tolist(tensor):
            self._host_access(tensor if self._address(tensor) in self._on_host else tensor.cpu(), is_write=False)
            return tolist(tensor)

        monkeypatch.setattr(torch.Tensor, "to", watched_to)
        monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: tensor.to("cpu"))
        monkeypatch.setattr(torch.Tensor, "numpy", watched_numpy)
        monkeypatch.setattr(torch.Tensor, "tolist", watched_tolist)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: self._pinned_copy(tensor))
        monkeypatch.setattr(torch, "from_numpy", lambda array: self._as_host(from_numpy(array)))

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        if op.is_view:
            return result
        accesses = self._accesses_of(op, args, kwargs, result)
        if self._captured is not None:
            self._captured.reads.update(accesses.reads)
            self._captured.writes.update(accesses.writes)
            return result
        self._launch(self.current, accesses, str(op))
        if self._blocks(op, args, accesses):
            if self.refuses_waits:
                raise RuntimeError("called a synchronizing CUDA operation")
            self._handler._handle_stream_synchronization(self.current)
        return result

    def _accesses_of(self, op, args, kwargs, result):
        accesses = Accesses(set(), set())
        name = op.overloadpacket.__name__
        if name.startswith("empty"):
            return accesses
        accesses.writes.update(self._addresses(result))
        if not FACTORY_FUNCTION_REGEX.match(name):
            for argument, value in zip_arguments(op._schema, args, kwargs):
                is_written = argument.alias_info is not None and argument.alias_info.is_write
                (accesses.writes if is_written else accesses.reads).update(self._addresses(value))
        return accesses

    def _blocks(self, op, args, accesses):
        """Return whether CUDA would have the host wait for the operator's stream."""
        if op is torch.ops.aten.copy_.default:
            is_non_blocking = len(args) > 2 and args[2]
            return not is_non_blocking and not self._on_host.isdisjoint(accesses.reads | accesses.writes)
        return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags

    def _launch(self, stream, accesses, name):
        reads = accesses.reads - accesses.writes
        races = self._handler._handle_kernel_launch(stream, reads, accesses.writes, set(), name, defaultdict(list))
        self.found += races

    def _host_access(self, tensor, is_write):
        addresses = self._addresses(tensor)
        self._launch(HOST, Accesses(set(), addresses) if is_write else Accesses(addresses, set()), "the host")
        self._handler._handle_stream_synchronization(HOST)  # whatever is launched later comes after it

    def _pinned_copy(self, tensor):
        with self.capturing():  # the host makes this copy
            return self._as_host(tensor.clone())

    def _as_host(self, tensor):
        self._on_host.update(self._addresses(tensor))
        return tensor

    def _addresses(self, value):
        return {self._address(leaf) for leaf in tree_leaves(value) if torch.is_tensor(leaf) and leaf.numel()}

    def _address(self, tensor):
        storage = tensor.untyped_storage()
        self._storages.setdefault(storage.data_ptr(), storage)
        return storage.data_ptr()

    def _is_ignored(self):
        if self.ignored_wait is None:
            return False
        return any((frame.f_code.co_filename, line) == self.ignored_wait for frame, line in traceback.walk_stack(None))
