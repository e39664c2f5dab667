"""Versioned weights, from the learner to the predictors.

In a mailbox, one token says who holds the buffer, so it is never read while written, and neither side ever waits.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Arrays, Block, Layout
from pipeline.transport.semaphores import SemaphoreAddress, Tokens

_VERSION = " version"  # no tensor's name has a space


@dataclass(frozen=True)
class WeightsAddress:
    """All that a process needs to open a mailbox."""

    block: Block
    unread: SemaphoreAddress
    read: SemaphoreAddress


def create_buffers(arena: Arena, weights: Mapping[str, np.ndarray], count: int) -> list[Block]:
    layout: Layout = {
        _VERSION: ((), np.dtype(np.int64)),
        **{name: (array.shape, array.dtype) for name, array in weights.items()},
    }
    return arena.allocate([layout] * count, cure="use a smaller model or fewer topology.predictors")


def create_mailboxes(arena: Arena, weights: Mapping[str, np.ndarray], count: int) -> list[WeightsAddress]:
    blocks = create_buffers(arena, weights, count)
    return [WeightsAddress(block, arena.semaphore(0), arena.semaphore(1)) for block in blocks]


class WeightsBuffer:
    """Weights and their version. It has no token, so a timetable must keep its writer and its readers apart."""

    def __init__(self, block: Block) -> None:
        self.arrays = block.open()
        self._version = self.arrays.pop(_VERSION)

    @property
    def version(self) -> int:
        return int(self._version)

    def write(self, weights: Mapping[str, np.ndarray], version: int) -> None:
        for name, array in self.arrays.items():
            array[...] = weights[name]
        self._version[...] = version


class WeightsMailbox:
    """A buffer with one token, which is in `unread` or `read` whenever nobody is using the buffer."""

    def __init__(self, address: WeightsAddress) -> None:
        self._buffer = WeightsBuffer(address.block)
        self._unread = Tokens(address.unread)
        self._read = Tokens(address.read)

    def offer(self, weights: Mapping[str, np.ndarray], version: int) -> bool:
        """Replace what is there, read or not. Returns False if the predictor is reading just now."""
        if not (self._unread.take() or self._read.take()):
            return False
        self._buffer.write(weights, version)
        self._unread.post()
        return True

    def take(self) -> bool:
        """Return whether there are new weights. If so, the caller must go on to `reading`."""
        return self._unread.take()

    @contextmanager
    def reading(self) -> Iterator[tuple[Arrays, int]]:
        try:
            yield self._buffer.arrays, self._buffer.version
        finally:
            self._read.post()
