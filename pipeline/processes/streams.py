"""Keeping a run going when nobody takes its output: the standard streams are closed, or their reader has gone."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO


class _Tolerant:
    """A stream that turns into /dev/null once it cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError:
            self._discard()
            return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            self._discard()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _discard(self) -> None:
        # The descriptor itself is changed, so that new workers and the flush at exit succeed too.
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, self._stream.fileno())
        os.close(null)


def fill_closed_descriptors() -> None:
    """Open /dev/null in place of any closed standard stream. `print` would otherwise write into the next file."""
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= 2:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


@contextmanager
def tolerant_output() -> Iterator[None]:
    """Keep `print` from raising, whether an environment or a callback calls it."""
    fill_closed_descriptors()
    with ExitStack() as undo:
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            undo.callback(setattr, sys, name, stream)
            if stream is None:
                stream = undo.enter_context(open(os.devnull, "w"))  # noqa: PTH123
            setattr(sys, name, _Tolerant(stream))
        yield
