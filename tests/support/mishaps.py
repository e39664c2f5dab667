"""An environment that starts a simulator, leaves marks in the working directory, and goes wrong on request."""

import ctypes
import os
import resource
import secrets
import subprocess
import sys
import time
from pathlib import Path

from tests.support.toys import Paid


def _raise():
    raise RuntimeError("the reactor overheated")


def _segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def _block():
    Path("blocked").touch()
    time.sleep(600)


def _block_in_c():
    """Holds the interpreter's lock and ignores signals, as a deadlocked extension does."""
    Path("blocked").touch()
    mutex, libc = ctypes.create_string_buffer(128), ctypes.PyDLL(None)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


MISHAPS = {
    "raise": _raise,
    "exit": lambda: sys.exit(3),
    "vanish": lambda: os._exit(0),
    "segfault": _segfault,
    "block": _block,
    "block_in_c": _block_in_c,
}


class Accident(Paid):
    """Environment 1 has the mishap once a file named `now` exists. `close` leaves the simulator running."""

    def __init__(self, env_index, mishap=None, slow_start=False):
        super().__init__()
        self.mishap = mishap if env_index == 1 else None
        self.simulator = subprocess.Popen(["sleep", "600"])
        self.mark = Path(f"env{env_index}-{secrets.token_hex(4)}.open")
        if slow_start:
            _block()
        self.mark.touch()

    def step(self, action):
        time.sleep(0.002)
        if self.mishap and Path("now").exists():
            MISHAPS[self.mishap]()
        return super().step(action)

    def close(self):
        self.mark.rename(self.mark.with_suffix(".closed"))


def broken_on_request(broken):
    if broken:
        _raise()
    return Paid()
