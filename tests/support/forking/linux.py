"""The calls to `prctl(2)` that make a forked process look like one that its caller started."""

import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

_PR_SET_MM = 35
_PR_SET_MM_MAP = 14
_PR_SET_MM_MAP_SIZE = 15
_PR_SET_CHILD_SUBREAPER = 36
# The addresses that stay as they are, by their field number in /proc/PID/stat.
_STAT_FIELDS = {"start_code": 26, "end_code": 27, "start_stack": 28, "start_data": 45, "end_data": 46, "start_brk": 47}
_ADDRESSES = (
    "start_code end_code start_data end_data start_brk brk start_stack arg_start arg_end env_start env_end auxv"
)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
_libc.sbrk.argtypes = [ctypes.c_ssize_t]
_libc.sbrk.restype = ctypes.c_size_t
_buffers: list[ctypes.Array] = []  # the kernel reads them for as long as the process lives


class _MemoryMap(ctypes.Structure):
    """The kernel's `struct prctl_mm_map`."""

    _fields_ = (
        *[(name, ctypes.c_uint64) for name in _ADDRESSES.split()],
        ("auxv_size", ctypes.c_uint32),
        ("exe_fd", ctypes.c_int32),
    )


def can_set_proc_entries() -> bool:
    """Return whether the kernel has the call behind `set_proc_entries`. Some sandboxes do not."""
    size = ctypes.c_uint()
    return _libc.prctl(_PR_SET_MM, _PR_SET_MM_MAP_SIZE, ctypes.addressof(size), 0, 0) == 0


def set_proc_entries(argv: Sequence[str], environment: Mapping[str, str]) -> None:
    """Set what /proc/self/cmdline and /proc/self/environ show. This needs no privilege."""
    fields_from_third = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    layout = _MemoryMap(exe_fd=-1)
    for name, number in _STAT_FIELDS.items():
        setattr(layout, name, int(fields_from_third[number - 3]))
    layout.arg_start, layout.arg_end = _store(argv)
    layout.env_start, layout.env_end = _store([f"{name}={value}" for name, value in environment.items()])
    layout.brk = _libc.sbrk(0)
    _prctl(_PR_SET_MM, _PR_SET_MM_MAP, ctypes.addressof(layout), ctypes.sizeof(layout))


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Make this process the parent of any descendant whose own parent ends meanwhile."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        _prctl(_PR_SET_CHILD_SUBREAPER, 0)


def _store(words: Sequence[str]) -> tuple[int, int]:
    """Keep `words` in memory as C strings, and return where they start and end."""
    content = b"".join(os.fsencode(word) + b"\0" for word in words)
    buffer = ctypes.create_string_buffer(content)
    _buffers.append(buffer)
    return ctypes.addressof(buffer), ctypes.addressof(buffer) + len(content)


def _prctl(option: int, first: int, second: int = 0, third: int = 0) -> None:
    if _libc.prctl(option, first, second, third, 0) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
