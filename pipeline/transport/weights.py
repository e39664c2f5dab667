"""Versioned weights, from the learner to one predictor.

One token says who holds the buffer, so it is never read while written, and neither side ever waits.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pipeline.transport.arena import Arena, Arrays, Block, Layout
from pipeline.transport.semaphores import Tokens

_VERSION = " version"  # no tensor's name has a space


@dataclass(frozen=True)
class WeightsAddress:
    block: Block
    unread: str
    read: str


def create_mailboxes(arena: Arena, weights: Mapping[str, np.ndarray], count: int) -> list[WeightsAddress]:
    layout: Layout = {
        _VERSION: ((), np.dtype(np.int64)),
        **{name: (array.shape, array.dtype) for name, array in weights.items()},
    }
    blocks = arena.allocate([layout] * count, cure="use a smaller model or fewer topology.predictors")
    return [WeightsAddress(block, arena.semaphore(0), arena.semaphore(1)) for block in blocks]


class WeightsMailbox:
    def __init__(self, address: WeightsAddress) -> None:
        self._arrays = address.block.open()
        self._version = self._arrays.pop(_VERSION)
        self._unread, self._read = Tokens(address.unread), Tokens(address.read)

    def offer(self, weights: Mapping[str, np.ndarray], version: int) -> bool:
        """Replace what is there, read or not. False if the predictor is reading just now."""
        if not (self._unread.take() or self._read.take()):
            return False
        for name, array in self._arrays.items():
            array[...] = weights[name]
        self._version[...] = version
        self._unread.post()
        return True

    def take(self) -> bool:
        """Whether there are new weights. If so, the caller must go on to `reading`."""
        return self._unread.take()

    @contextmanager
    def reading(self) -> Iterator[tuple[Arrays, int]]:
        try:
            yield self._arrays, int(self._version)
        finally:
            self._read.post()
