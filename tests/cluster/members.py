"""An environment for a population's members, and a command that is killed at a chosen moment."""

import os
import signal
import sys
from pathlib import Path

from pipeline.cli.main import main
from tests.support.toys import Paid


def make(fate):
    """A number is the pay for each step."""
    if fate == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    return Paid(pay=float(fate))


def train_until_renaming(name):
    """Run `pipeline`, and kill it just before it renames the folder of that name."""

    def watch(event, arguments):
        if event == "os.rename" and Path(arguments[0]).match(name):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    main()
