"""Waiting, without ever missing a dead worker or a signal."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pipeline.processes.pool import WorkerPool
from pipeline.training.signals import StopSignals
from pipeline.transport.semaphores import Doorbell

T = TypeVar("T")


@dataclass(frozen=True)
class Waiter:
    crew: WorkerPool
    signals: StopSignals
    doorbell: Doorbell

    def check(self) -> None:
        # Signals first: one that is sent to every process may also end a simulator, and its actor with it.
        self.signals.check()
        self.crew.check()

    def until(self, attempt: Callable[[], T | None], meanwhile: Callable[[], None] = lambda: None) -> T:
        result = self.within(math.inf, attempt, meanwhile)
        assert result is not None
        return result

    def within(
        self, seconds: float, attempt: Callable[[], T | None], meanwhile: Callable[[], None] = lambda: None
    ) -> T | None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check()
            self.doorbell.clear()
            if result := attempt():
                return result
            meanwhile()
            self.crew.wait(self.doorbell)
        return None
