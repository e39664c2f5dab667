"""The two uses of a semaphore: handing memory over, and waking a process."""

import weakref
from contextlib import suppress

import posix_ipc


class Tokens:
    """A count of tokens. Whoever takes one may touch the memory that was written before it was posted.

    That makes it the memory barrier too, which a counter in shared memory is not on ARM.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._semaphore = posix_ipc.Semaphore(name)
        self.post = self._semaphore.release
        weakref.finalize(self, self._semaphore.close).atexit = False

    def take(self) -> bool:
        """Take a token if there is one, without blocking."""
        if not self._semaphore.value:
            return False
        try:
            self._semaphore.acquire(0)
        except posix_ipc.BusyError:
            return False
        return True

    def clear(self) -> None:
        while self.take():
            pass


class Doorbell(Tokens):
    """Lets one process sleep until any of its many `Tokens` may have something.

    The owner clears it, looks for work, and waits only if there was none; so no ring is missed.
    """

    def wait(self, timeout_s: float) -> None:
        with suppress(posix_ipc.BusyError, posix_ipc.SignalError):
            self._semaphore.acquire(timeout_s)


class Channel(Tokens):
    """Tokens for one reader, whose doorbell rings with each."""

    def __init__(self, name: str, doorbell: str) -> None:
        super().__init__(name)
        self._doorbell = Doorbell(doorbell)

    def send(self) -> None:
        self.post()
        self._doorbell.post()
