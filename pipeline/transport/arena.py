"""The shared memory of one run: a file in /dev/shm that has no name, and whose descriptor the workers inherit.

Nothing can remove it while the run lives, and the kernel frees it when the run's last process ends.
"""

import errno
import math
import os
import resource
import secrets
import shutil
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from typing import Self

from pipeline.errors import ConfigError
from pipeline.transport.blocks import ArenaFile, Block, Layout, size_of
from pipeline.transport.semaphores import SEMAPHORE_BLOCK, SEMAPHORES_PER_BLOCK, SemaphoreAddress

SHM = Path("/dev/shm")


class Arena:
    """Owns the file, and hands out blocks and semaphores in it."""

    def __enter__(self) -> Self:
        self._open_file = tempfile.TemporaryFile(dir=SHM)
        self.file = ArenaFile(f"pipeline-{secrets.token_hex(8)}", self._open_file.fileno())
        self._end = 0
        self._gaps: deque[range] = deque()  # released bytes; a finaliser may add to it at any moment
        self._semaphores = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._open_file.close()

    def allocate(self, layouts: list[Layout], cure: str) -> list[Block]:
        """Return a zeroed block for each layout. They are reserved now, as a missing page would be a SIGBUS."""
        sizes = [size_of(layout) for layout in layouts]
        start = self._reserve(sum(sizes), cure)
        return [Block(self.file, start + sum(sizes[:i]), layout) for i, layout in enumerate(layouts)]

    def release(self, block: Block) -> None:
        """Free a block once this process has dropped its arrays, and let later blocks take its place.

        No worker may write to it any more. One that still reads it must make no use of what it reads.
        """
        gap = range(block.offset, block.offset + size_of(block.layout))
        block.free_when_unmapped(then=partial(self._gaps.append, gap))

    def semaphore(self, value: int = 0) -> SemaphoreAddress:
        address = self._next_semaphore()
        address.initialize(value)
        return address

    def _next_semaphore(self) -> SemaphoreAddress:
        index = self._semaphores % SEMAPHORES_PER_BLOCK
        if index == 0:
            (self._semaphore_block,) = self.allocate([SEMAPHORE_BLOCK], cure="use fewer topology.actors")
        self._semaphores += 1
        return SemaphoreAddress(self._semaphore_block, index)

    def _reserve(self, size: int, cure: str) -> int:
        """Take so many bytes from a gap, or add them to the file, and return where they begin."""
        gaps = _joined([self._gaps.popleft() for _ in range(len(self._gaps))])
        start = next((gap.start for gap in gaps if len(gap) >= size or gap.stop == self._end), self._end)
        try:
            self._back_with_memory(start, size, cure)
            gaps = [gap[size:] if gap.start == start else gap for gap in gaps]
        finally:
            self._gaps.extend(gap for gap in gaps if gap)
        self._end = max(self._end, start + size)
        return start

    def _back_with_memory(self, start: int, size: int, cure: str) -> None:
        free = shutil.disk_usage(SHM).free
        if 0 < free < size:  # a tmpfs with no limit reports 0
            raise _no_room(size, free, cure)
        try:
            os.posix_fallocate(self.file.descriptor, start, size)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise _over_file_limit(start + size, cure) from None
            raise _no_room(size, free, cure) from None


def _joined(gaps: list[range]) -> list[range]:
    """Return the gaps in order, with neighbours made into one."""
    joined: list[range] = []
    for gap in sorted(gaps, key=lambda gap: gap.start):
        if joined and joined[-1].stop == gap.start:
            joined[-1] = range(joined[-1].start, gap.stop)
        else:
            joined.append(gap)
    return joined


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
