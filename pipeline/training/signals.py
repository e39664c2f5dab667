"""Signals that ask a run to save and stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pipeline.processes.stop_signals import STOP_SIGNALS, handle_here

_INSIST_AFTER_SECONDS = 3.0  # launchers deliver one Ctrl-C twice, and that must not cut the save short


class Interrupted(BaseException):
    """A stop signal, which is raised where it is safe to stop and not in its handler."""

    def __init__(self, number: signal.Signals) -> None:
        super().__init__(number.name)
        self.number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.number,)


class StopSignals:
    """Notes the stop signals that come while it is entered. `check` raises the first of them."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._received_at = 0.0
        self._patience = 0.0
        self._saving = False
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    self._previous[number] = handle_here(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self.received and time.monotonic() >= self._received_at + self._patience:
            raise Interrupted(self.received)

    @contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Let the work inside finish, if it ends within so long of the signal."""
        before = self._patience
        self._patience = seconds
        try:
            yield
        finally:
            self._patience = before

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Keep a second Ctrl-C from cutting the work inside short, as the last save needs."""
        self._saving = True
        try:
            yield
        finally:
            self._saving = False

    def _note(self, number: int, _frame: object) -> None:
        if self.received is None:
            self.received = signal.Signals(number)
            self._received_at = time.monotonic()
        elif (
            number == signal.SIGINT
            and not self._saving
            and time.monotonic() - self._received_at > _INSIST_AFTER_SECONDS
        ):
            self._received_at = time.monotonic()
            raise Interrupted(self.received)  # this thread is stuck, perhaps in a callback
