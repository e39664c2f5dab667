"""Writing files so that nothing stored is lost, even in a crash, and locking folders."""

import errno
import fcntl
import itertools
import logging
import os
from pathlib import Path
from typing import IO, Self

from pipeline.errors import ConfigError

log = logging.getLogger(__name__)

SET_ASIDE = "set_aside"  # the folder for what a run no longer uses, and must not destroy


class UnreadableFile(ConfigError):
    """A file that the system would not read. That says nothing of its content, which may be sound."""

    @classmethod
    def because(cls, path: Path, error: OSError) -> Self:
        return cls(
            f"{path} cannot be read: {error.strerror}. It is left as it is. "
            "Check its permissions and its file system, and try again."
        )


def partial_path(path: Path) -> Path:
    """Return the temporary name under which this process writes `path`."""
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


def is_out_of_room(error: OSError) -> bool:
    """Return whether the error is from a full disk, a quota that is used up, or a limit on the size of files."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_readable_format(path: Path, version: int, newest: int) -> None:
    """Refuse a file whose format is newer than this release reads."""
    if version > newest:
        raise ConfigError(f"{path} has format {version}, and this release reads up to {newest}. Upgrade rl-pipeline.")


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Write a file so that it appears whole or not at all.

    Without `durable` it does not wait for the disk, so the file is safe from a kill but not from a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_if_present(path: Path) -> bytes | None:
    """Return a file's content, or None if there is no such file. Any other failure may pass, so it is an error."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UnreadableFile.because(path, error) from None


def aside_path(path: Path) -> Path:
    """Return an unused name in the `set_aside` folder beside `path`: the file's own name, with a number after it."""
    candidates = (path.parent / SET_ASIDE / f"{path.name}.{number}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def set_aside(path: Path) -> None:
    """Move a file, if there is one, into the `set_aside` folder beside it."""
    if os.path.lexists(path):
        target = aside_path(path)
        target.parent.mkdir(exist_ok=True)
        path.rename(target)


def nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, and otherwise its nearest ancestor that does."""
    # `Path.exists` would raise inside a folder that this user may not search.
    return next(each for each in (path.absolute(), *path.absolute().parents) if os.access(each, os.F_OK))


def can_write_in(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def try_to_lock(lock: IO | int, folder: Path) -> bool:
    """Lock an open file, and return False if another process has it. The kernel releases a dead owner's lock."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # some network file systems report a held lock as EACCES
        return False
    except OSError:  # each file system without locks has its own number for that, such as 524 on Cray's DVS
        log.warning("%s is on a file system without locks. Do not give it to two runs at once.", folder)
    return True
