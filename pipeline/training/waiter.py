"""Waiting in the learner's thread, without ever missing a signal, a dead worker or a deadlock."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from pipeline.processes.pool import WorkerPool
from pipeline.training.signals import StopSignals
from pipeline.transport.semaphores import Doorbell

T = TypeVar("T")


def _nothing() -> None:
    pass


class Waiter:
    """Sleeps on the learner's doorbell, and makes its checks each time that it wakes."""

    def __init__(self, pool: WorkerPool, signals: StopSignals, doorbell: Doorbell) -> None:
        self.pool = pool
        self.signals = signals
        self.doorbell = doorbell
        self.check_for_stalls: Callable[[], None] = _nothing

    def check(self) -> None:
        # Signals come first: one that is sent to every process may also end a simulator, and its actor with it.
        self.signals.check()
        self.pool.check()
        self.check_for_stalls()

    def until(self, attempt: Callable[[], T | None], meanwhile: Callable[[], None] = _nothing) -> T:
        """Return the first true result of `attempt`. `meanwhile` is called before each sleep."""
        result = self.within(math.inf, attempt, meanwhile)
        assert result is not None
        return result

    def within(
        self, seconds: float, attempt: Callable[[], T | None], meanwhile: Callable[[], None] = _nothing
    ) -> T | None:
        """Do as `until` does, but return None after so long."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check()
            self.doorbell.clear()
            result = attempt()
            if result:
                return result
            meanwhile()
            self.pool.wait(self.doorbell)
        return None
