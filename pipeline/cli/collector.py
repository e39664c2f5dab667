"""Keeping Python's garbage collector out of start-up, where it took a quarter of the time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def made_to_last() -> Iterator[None]:
    """For imports and settings: nothing that exists at the end is ever collected. Not for use once a job has run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
