"""The signals that stop a run, and handling them in this process alone."""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)

_installed: dict[int, tuple[Any, Any]] = {}  # a signal -> our handler and the one before it
_masks: dict[int, set[Any]] = {}  # a forking thread -> the signals that it had blocked


def handle_here(number: int, handler: Callable[[int, Any], None]) -> Any:
    """Set a signal's handler, but not for forked children: a simulator must still obey its owner's `terminate()`."""
    previous = signal.signal(number, handler)
    _installed[number] = handler, previous
    return previous


def _hold() -> None:
    """Block the signals until the child has its handlers back, or a `terminate()` that comes at once would be lost."""
    _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _release() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _masks.pop(threading.get_ident()))


def _restore_in_child() -> None:
    for number, (handler, previous) in _installed.items():
        if signal.getsignal(number) is handler:
            signal.signal(number, previous or signal.SIG_DFL)
    _release()


os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_restore_in_child)
