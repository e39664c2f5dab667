"""Calls into torch that block in C++, where they would hear no signal and might never return."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.05


def call_in_background(call: Callable[[], T], seconds: float, check_signals: Callable[[], None]) -> T:
    """Return the result of `call`, which runs in a thread. A signal or the limit leaves that thread behind."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="rank connection", daemon=True).start()
    # Polls are counted, so that a job that is suspended does not use its time up.
    for _ in range(math.ceil(seconds / _POLL_SECONDS)):
        if wait([future], _POLL_SECONDS).done:
            return future.result()
        check_signals()
    raise RuntimeError(f"no answer came in {seconds:g} s.")
