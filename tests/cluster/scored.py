"""`pipeline train -m` with a job that trains nothing, for tests of the sweeper and the launchers."""

import logging
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from pipeline.config.hydra.application import run_through_hydra
from pipeline.config.hydra.command_line import split_command

SAVE_SECONDS = 1.5  # submitit kills an interrupted job after one


@contextmanager
def as_a_command():
    """Put back the arguments and the logging, which Hydra changes, after a command has run in this process."""
    with patch.object(sys, "argv"), patch.multiple(logging.root, handlers=[], level=logging.root.level):
        yield


def sweep(job, *arguments):
    command = split_command(["-m", "hydra.sweep.dir=sweep", "callbacks=[]", *arguments])
    with as_a_command():
        run_through_hydra(command, job)


def killed_if_seed_is_0(settings):
    if settings.seed == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return settings.seed


def saves_slowly(settings):
    received = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    Path(f"started{settings.seed}").touch()
    deadline = time.monotonic() + 60
    while not received and time.monotonic() < deadline:
        time.sleep(0.02)
    time.sleep(SAVE_SECONDS)
    Path(f"saved{settings.seed}").touch()
    sys.exit(130)
