"""The two uses of a semaphore: handing memory over, and waking a process.

They are the C library's unnamed semaphores, inside the arena. Those of `multiprocessing` are opened by a name in
/dev/shm, which systemd removes when their owner logs out.
"""

import ctypes
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.transport.blocks import Block, Layout

SEMAPHORES_PER_BLOCK = 64
# A `sem_t` takes 32 bytes. Each gets a cache line.
SEMAPHORE_BLOCK: Layout = {"semaphores": ((SEMAPHORES_PER_BLOCK, 64), np.dtype(np.uint8))}

_quick = ctypes.PyDLL(None)  # its calls keep the interpreter's lock
_blocking = ctypes.CDLL(None)


class _Timespec(ctypes.Structure):
    _fields_ = (("seconds", ctypes.c_long), ("nanoseconds", ctypes.c_long))


@dataclass(frozen=True)
class SemaphoreAddress:
    """All that a process needs to open a semaphore."""

    block: Block
    index: int

    def initialize(self, value: int) -> None:
        shared_between_processes = 1
        _quick.sem_init(self.pointer(), shared_between_processes, value)

    def pointer(self) -> ctypes.c_void_p:
        """Return a pointer to the semaphore, which keeps it mapped."""
        return self.block.open()["semaphores"][self.index].ctypes.data_as(ctypes.c_void_p)


class Tokens:
    """A count of tokens. Whoever takes one may touch the memory that was written before it was posted.

    That makes it the memory barrier too, which a counter in shared memory is not on ARM.
    """

    def __init__(self, address: SemaphoreAddress) -> None:
        self.address = address
        self._pointer = address.pointer()
        self.post = partial(_quick.sem_post, self._pointer)

    def take(self) -> bool:
        """Take a token if there is one, without blocking."""
        return _quick.sem_trywait(self._pointer) == 0

    def clear(self) -> None:
        while self.take():
            pass


class Doorbell(Tokens):
    """Lets one process sleep until any of its many `Tokens` may have something.

    The owner clears it, looks for work, and waits only if there was none; so no ring is missed.
    """

    def wait(self, timeout_s: float) -> None:
        """Sleep until it rings, the time is up or a signal comes."""
        deadline = _Timespec(*divmod(time.time_ns() + round(timeout_s * 1e9), 10**9))
        _blocking.sem_timedwait(self._pointer, ctypes.byref(deadline))


class Channel(Tokens):
    """Tokens for one reader, whose doorbell rings with each."""

    def __init__(self, address: SemaphoreAddress, doorbell: SemaphoreAddress) -> None:
        super().__init__(address)
        self._doorbell = Doorbell(doorbell)

    def send(self) -> None:
        self.post()
        self._doorbell.post()
