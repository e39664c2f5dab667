"""The names that one run holds in /dev/shm: making them, and making sure that they go."""

import errno
import fcntl
import math
import mmap
import os
import resource
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import posix_ipc

from pipeline.errors import ConfigError

SHM = Path("/dev/shm")
_PREFIX = "pipeline-"
_ALIGNMENT = 64  # a cache line, so that two writers never share one

Layout = Mapping[str, tuple[tuple[int, ...], np.dtype]]  # an array's name -> its shape and dtype
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Block:
    """Named arrays at an offset in a segment. Small and picklable: workers map it themselves."""

    segment: str
    offset: int
    layout: Layout

    def open(self) -> Arrays:
        """Map the arrays. The mapping lasts as long as any of them does."""
        memory = posix_ipc.SharedMemory(self.segment)
        try:
            buffer = mmap.mmap(memory.fd, size_of(self.layout), offset=self.offset)
        finally:
            memory.close_fd()
        arrays = {}
        position = 0
        for name, (shape, dtype) in self.layout.items():
            arrays[name] = np.ndarray(shape, dtype, buffer, position)
            position += _round_up(math.prod(shape) * dtype.itemsize, _ALIGNMENT)
        return arrays


def size_of(layout: Layout) -> int:
    sizes = (_round_up(math.prod(shape) * dtype.itemsize, _ALIGNMENT) for shape, dtype in layout.values())
    return _round_up(sum(sizes), mmap.ALLOCATIONGRANULARITY)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Arena:
    """Creates a run's segments and semaphores under one random name, and unlinks them on leaving.

    It holds a lock on a file of that name, by which a later run tells it from a killed run's remains.
    """

    def __enter__(self) -> Self:
        sweep_dead_runs()
        self._count = 0
        while True:
            self.name = _PREFIX + secrets.token_hex(8)
            self._lock = os.open(SHM / f"{self.name}.lock", os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if os.fstat(self._lock).st_nlink:
                return self
            os.close(self._lock)  # another run swept it before it was locked

    def __exit__(self, *_: object) -> None:
        unlink_all(self.name)
        os.close(self._lock)

    def allocate(self, layouts: list[Layout], cure: str) -> list[Block]:
        """Create one zeroed segment for all the layouts. It is reserved now, as a missing page would be a SIGBUS."""
        sizes = [size_of(layout) for layout in layouts]
        free = shutil.disk_usage(SHM).free
        memory = posix_ipc.SharedMemory(self._next_name(), posix_ipc.O_CREX, mode=0o600)
        try:
            if 0 < free < sum(sizes):  # a tmpfs with no limit reports 0
                raise _no_room(sum(sizes), free, cure)
            os.posix_fallocate(memory.fd, 0, sum(sizes))
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise _over_file_limit(sum(sizes), cure) from None
            raise _no_room(sum(sizes), free, cure) from None
        finally:
            memory.close_fd()
        return [Block(memory.name, sum(sizes[:i]), layout) for i, layout in enumerate(layouts)]

    def semaphore(self, value: int = 0) -> str:
        semaphore = posix_ipc.Semaphore(self._next_name(), posix_ipc.O_CREX, mode=0o600, initial_value=value)
        semaphore.close()
        return semaphore.name

    def release(self, segments: Iterable[str], semaphores: Iterable[str]) -> None:
        """Unlink names that nobody will open again. What is open stays usable."""
        for name in set(segments):
            posix_ipc.unlink_shared_memory(name)
        for name in semaphores:
            posix_ipc.unlink_semaphore(name)

    def _next_name(self) -> str:
        self._count += 1
        return f"/{self.name}-{self._count}"


def _no_room(needed: int, free: int, cure: str) -> ConfigError:
    return ConfigError(
        f"This run needs {needed:,} bytes of shared memory, and {SHM} has {free:,} free. "
        f"Enlarge it (docker run --shm-size={math.ceil(2 * needed / 2**20)}m), or {cure}."
    )


def _over_file_limit(needed: int, cure: str) -> ConfigError:
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return ConfigError(
        f"This run needs a file of {needed:,} bytes in {SHM}, and `ulimit -f` allows {limit:,}. "
        f"Raise that limit (ulimit -f unlimited), or {cure}."
    )


def unlink_all(arena_name: str) -> None:
    """Unlink all of an arena's names. The lock goes last, so that a sweep that is cut short is taken up again."""
    for path in (*SHM.glob(f"*{arena_name}-*"), SHM / f"{arena_name}.lock"):
        path.unlink(missing_ok=True)


def sweep_dead_runs() -> None:
    """Remove what a `kill -9` of all of a run's processes left behind."""
    for path in SHM.glob(f"{_PREFIX}*.lock"):
        # Fails for a live run, another user's, and one that is gone already.
        with suppress(OSError), path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            unlink_all(path.stem)
