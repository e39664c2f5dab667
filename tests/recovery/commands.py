"""`pipeline train` in the background, and the processes that it starts."""

import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.running import PIPELINE, SMALL, environ

CLEAN_UP_SECONDS = 15


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def simulators_of(folder):
    found = []
    for pid in (folder / "simulators").read_text().split():
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(pid)))
    return found


@contextmanager
def training(folder, *overrides):
    """Its run folder is `folder/run`, and what it prints goes to `folder/output`."""
    with (folder / "output").open("w") as output:
        main = psutil.Popen(
            [*PIPELINE, "train", *SMALL, "env=gym", "callbacks=[]", "hydra.run.dir=run", *overrides],
            cwd=folder,
            env=environ(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield main
    finally:
        if main.poll() is None:
            kill_all([main, *main.children(recursive=True)])
        main.wait()
