"""Keeping freed memory in the process, for the next batch's tensors."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_FROM_THE_HEAP = 32 * 2**20  # the most that glibc allows


@contextmanager
def retained_memory() -> Iterator[None]:
    """Keep glibc from handing large tensors back to the kernel, after which each update would fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_FROM_THE_HEAP)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_FROM_THE_HEAP)  # where glibc's own adjustment ends up
        libc.malloc_trim(0)
