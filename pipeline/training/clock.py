"""A clock that stands still while the job is suspended."""

import threading
import time
from typing import Self

_TICK_SECONDS = 0.25
_SHORTEST_PAUSE_SECONDS = 1.0


class RunningClock:
    """A thread reads it several times a second. A long gap in which the process used no CPU was a suspension."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._read_at = time.monotonic()
        self._cpu_seconds = time.process_time()
        self._paused_seconds = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._tick, name="clock", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def now(self) -> float:
        """Return `time.monotonic()`, less the suspensions so far."""
        with self._lock:
            now = time.monotonic()
            if now - self._read_at >= _TICK_SECONDS:
                cpu_seconds = time.process_time()
                idle = (now - self._read_at) - (cpu_seconds - self._cpu_seconds)
                if idle > _SHORTEST_PAUSE_SECONDS + 2 * _TICK_SECONDS:
                    self._paused_seconds += idle - 2 * _TICK_SECONDS  # the thread may leave that much unread
                self._read_at = now
                self._cpu_seconds = cpu_seconds
            return now - self._paused_seconds

    def _tick(self) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            self.now()
