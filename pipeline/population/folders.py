"""The folders of a population: their names, their locks, and replacing one by a copy of another."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.files import try_to_lock
from pipeline.runs.folder import RunFolder

log = logging.getLogger(__name__)

BEST = "best"
REPLACED = ".replaced"  # hidden, so that a report does not take its folders for members
_POLL_SECONDS = 0.2


def member_name(number: int) -> str:
    return f"member_{number}"


@contextmanager
def population_locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".pbt.lock").open("a") as lock:
        if not try_to_lock(lock, folder):
            raise ConfigError(f"Another command is training the population in {folder}. Wait for it, or end it.")
        yield


@contextmanager
def member_locked(run_dir: Path) -> Iterator[None]:
    """Wait until no job is training the member. A killed command's jobs go on, if they have processes of their own.

    The lock is beside the run folder, which is moved when the member is replaced.
    """
    with run_dir.with_name(f".{run_dir.name}.lock").open("a") as lock:
        if not try_to_lock(lock, run_dir):
            log.info("Waiting for a job of an earlier command, which is still training %s", run_dir)
            while not try_to_lock(lock, run_dir):
                time.sleep(_POLL_SECONDS)
        yield


def replace_by_copy(source: Path, target: Path, aside_name: str, share_checkpoints: bool) -> None:
    """Make `target` a copy of a run folder, and keep the old one in `.replaced/`. After a kill it can be repeated."""
    partial = target.with_name(f".{target.name}.partial")
    aside = target.parent / REPLACED / aside_name
    shutil.rmtree(partial, ignore_errors=True)
    try:
        shutil.copytree(source, partial, symlinks=True, copy_function=_link if share_checkpoints else shutil.copy2)
    except OSError as error:
        shutil.rmtree(partial, ignore_errors=True)
        cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error.strerror
        raise ConfigError(
            f"Cannot copy {source} to {target}: {cause}. Check the room on its disk, and give the same command again."
        ) from None
    if target.exists() and aside.exists():
        shutil.rmtree(target)  # a killed command's copy
    elif target.exists():
        aside.parent.mkdir(exist_ok=True)
        target.rename(aside)
    shutil.rmtree(RunFolder(aside).replay, ignore_errors=True)  # it may be large, and nothing goes on from there
    partial.rename(target)


def _link(source: str, target: str) -> None:
    """Copy a file. A checkpoint is only ever replaced as a whole, so two folders can share it and save the room."""
    if source.endswith(".safetensors"):
        try:
            return os.link(source, target)
        except OSError:  # some file systems have no hard links
            pass
    shutil.copy2(source, target)
